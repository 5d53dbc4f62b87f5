/*
 * The link loses nothing, so all that is left of TCP is the handshake, the two windows, FIN and
 * RST. What is written goes straight out, and is forgotten. Only what the guest sends is held: in
 * a ring, whose free part is the window.
 *
 * Nothing in a segment is trusted. One that is not exactly what may come next resets its
 * connection, so the guest can never write past a ring. Memory is bounded by SMALL_WINDOW for each
 * connection, and LARGE_WINDOW for a few busy ones. Sequence numbers wrap round, so only their
 * differences are compared.
 */
#include "net/gateway/tcp.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"

#define SMALL_WINDOW      (64 * KIB)
#define LARGE_WINDOW      MIB
#define LARGE_WINDOWS_MAX 16
#define FIRST_PORT        1024 /* of those that our own connections come from */

/* A segment from the guest, in host order. */
struct segment {
    uint32_t address;
    uint16_t port, guest_port;
    uint32_t sequence, acknowledged, window;
    uint8_t flags;
    struct piece payload;
};

static void send_segment(struct link_connection *connection, uint8_t flags, struct piece payload)
{
    uint32_t window = (uint32_t)(connection->capacity - connection->unread);
    struct tcphdr header = {
        .th_sport = htons(connection->port),
        .th_dport = htons(connection->guest_port),
        .th_seq = htonl(connection->send_next),
        .th_ack = htonl(connection->receive_next),
        .th_off = sizeof header / 4,
        .th_flags = flags,
        .th_win = htons((uint16_t)(window >> NET_WINDOW_SHIFT)),
    };

    /* RFC 9293 §3.1 */
    struct piece bytes = {(char *)&header, sizeof header};
    uint64_t pseudo_header =
        bytes.size + payload.size + IPPROTO_TCP + connection->address + NET_GUEST_ADDRESS;
    header.th_sum = link_checksum(connection->link, pseudo_header, bytes, payload);
    link_send(connection->link, IPPROTO_TCP, connection->address, bytes, payload);

    connection->receive_limit = connection->receive_next + window;
    connection->send_next += (uint32_t)payload.size;
    if (flags & (TH_SYN | TH_FIN))
        connection->send_next++;
}

/* Sends an acknowledgement with these flags, unless the connection is reset: nothing follows that.
 */
static void send_flags(struct link_connection *connection, uint8_t flags)
{
    if (!connection->reset)
        send_segment(connection, flags | TH_ACK, (struct piece){0});
}

static void send_reset(struct link_connection *connection)
{
    send_flags(connection, TH_RST);
    connection->reset = true;
}

static void wake_owner(const struct link_connection *connection)
{
    fiber_wake(connection->main);
    fiber_wake(connection->sender);
}

void tcp_wake_all(struct link *link)
{
    for (size_t i = 0; i < link->connection_count; i++)
        wake_owner(link->connections[i]);
}

static void send_call(struct link_connection *connection)
{
    connection->send_next = 0;
    send_segment(connection, TH_SYN, (struct piece){0});
}

void tcp_reset_all(struct link *link)
{
    for (size_t i = 0; i < link->connection_count; i++) {
        struct link_connection *connection = link->connections[i];

        if (connection->calling && !connection->reset)
            send_call(connection);
        else
            connection->reset = true;
    }
    tcp_wake_all(link);
}

/* Its owner may still hold it, but the guest has forgotten it and may use its port again. */
static bool is_over(const struct link_connection *connection)
{
    return connection->reset || (connection->shut && connection->guest_finished);
}

static struct link_connection *find(const struct link *link, const struct segment *segment)
{
    for (size_t i = 0; i < link->connection_count; i++) {
        struct link_connection *connection = link->connections[i];

        if (connection->guest_port == segment->guest_port && connection->port == segment->port &&
            connection->address == segment->address && !is_over(connection))
            return connection;
    }
    return NULL;
}

/* The connection that this segment would begin. */
static struct link_connection begun_by(struct link *link, const struct segment *segment)
{
    return (struct link_connection){
        .link = link,
        .address = segment->address,
        .port = segment->port,
        .guest_port = segment->guest_port,
        .send_limit = 1 + segment->window, /* our SYN takes the number 0 */
        .receive_next = segment->sequence + 1,
    };
}

static void refuse(struct link *link, const struct segment *segment)
{
    struct link_connection refused = begun_by(link, segment);

    refused.send_next = segment->acknowledged;
    send_reset(&refused);
}

static void name_host(struct link_connection *connection)
{
    const char *name = address_book_name(&connection->link->addresses, connection->address);
    uint32_t address = htonl(connection->address);

    if (name)
        snprintf(connection->host, sizeof connection->host, "%s", name);
    else
        inet_ntop(AF_INET, &address, connection->host, sizeof connection->host);
}

static void open_connection(struct link *link, const struct segment *segment)
{
    if (link->connection_count == LINK_CONNECTIONS_MAX) {
        link->connecting(NULL);
        refuse(link, segment);
        return;
    }

    struct link_connection *connection = xcalloc(1, sizeof *connection);
    *connection = begun_by(link, segment);
    name_host(connection);

    link->connections[link->connection_count++] = connection;
    link->connecting(connection);
}

/* A segment that belongs to no connection. A late acknowledgement or FIN needs no answer. */
static void take_stray(struct link *link, const struct segment *segment)
{
    if (segment->flags & TH_RST)
        return;

    if (segment->payload.size)
        refuse(link, segment);
    else if (segment->flags & TH_SYN)
        open_connection(link, segment);
}

static bool may_come_next(const struct link_connection *connection, const struct segment *segment)
{
    uint32_t window = connection->receive_limit - connection->receive_next;
    bool adds_to_stream = segment->payload.size || segment->flags & TH_FIN;

    if (!connection->ring)
        return false;
    if ((segment->flags & (TH_SYN | TH_ACK)) != TH_ACK)
        return false;
    if (segment->sequence != connection->receive_next)
        return false;
    if (segment->payload.size > window)
        return false;
    return !connection->guest_finished || !adds_to_stream;
}

/* The payload is within the window, which is never more than the ring has free. */
static void store(struct link_connection *connection, struct piece payload)
{
    size_t end = (connection->start + connection->unread) % connection->capacity;

    connection->unread += payload.size;
    connection->receive_next += (uint32_t)payload.size;

    struct piece first = piece_take(&payload, connection->capacity - end);
    memcpy(connection->ring + end, first.data, first.size);
    memcpy(connection->ring, payload.data, payload.size);
}

/* The guest's answer to our SYN. */
static void take_answer(struct link_connection *connection, const struct segment *segment)
{
    if (segment->flags != (TH_SYN | TH_ACK) || segment->payload.size) {
        send_reset(connection);
        return;
    }

    connection->calling = false;
    connection->send_limit = segment->acknowledged + segment->window;
    connection->receive_next = segment->sequence + 1;
    connection->receive_limit = connection->receive_next + (uint32_t)connection->capacity;
}

static void take_segment(struct link_connection *connection, const struct segment *segment)
{
    if (segment->flags & TH_RST) {
        connection->reset = true;
        return;
    }
    if (connection->calling) {
        take_answer(connection, segment);
        return;
    }
    if (!may_come_next(connection, segment)) {
        send_reset(connection);
        return;
    }

    connection->send_limit = segment->acknowledged + segment->window;
    store(connection, segment->payload);

    if (segment->flags & TH_FIN) {
        connection->receive_next++;
        connection->guest_finished = true;
    }
}

static bool read_segment(struct piece bytes, uint32_t destination, struct segment *segment)
{
    struct tcphdr header;
    if (!piece_read(&bytes, &header, sizeof header))
        return false;

    /* Options are passed over. */
    size_t header_size = 4UL * header.th_off;
    if (header_size < sizeof header)
        return false;
    if (!piece_read(&bytes, NULL, header_size - sizeof header))
        return false;

    *segment = (struct segment){
        .address = destination,
        .port = ntohs(header.th_dport),
        .guest_port = ntohs(header.th_sport),
        .sequence = ntohl(header.th_seq),
        .acknowledged = ntohl(header.th_ack),
        .window = (uint32_t)ntohs(header.th_win) << NET_WINDOW_SHIFT,
        .flags = header.th_flags,
        .payload = bytes,
    };
    return true;
}

void tcp_receive(struct link *link, uint32_t destination, struct piece bytes)
{
    struct segment segment;
    if (!read_segment(bytes, destination, &segment))
        return;

    struct link_connection *connection = find(link, &segment);
    if (!connection) {
        take_stray(link, &segment);
        return;
    }

    take_segment(connection, &segment);
    wake_owner(connection);
}

/* The ring must be empty. */
static void make_ring(struct link_connection *connection, size_t capacity)
{
    free(connection->ring);
    connection->ring = xreallocarray(NULL, capacity, 1);
    connection->capacity = capacity;

    if (capacity == LARGE_WINDOW)
        connection->link->large_window_count++;
}

void tcp_accept(struct link_connection *connection)
{
    make_ring(connection, SMALL_WINDOW);
    send_flags(connection, TH_SYN);
}

/* Ports are taken in turn, so that the guest has long forgotten one when it is used again. */
static uint16_t choose_port(struct link *link, uint16_t guest_port)
{
    struct segment probe = {.address = NET_GATEWAY_ADDRESS, .guest_port = guest_port};

    do {
        link->last_port = (uint16_t)MAX((link->last_port + 1) & UINT16_MAX, FIRST_PORT);
        probe.port = link->last_port;
    } while (find(link, &probe));
    return probe.port;
}

struct link_connection *tcp_call(struct link *link, uint16_t guest_port)
{
    if (link->connection_count == LINK_CONNECTIONS_MAX)
        return NULL;

    struct link_connection *connection = xcalloc(1, sizeof *connection);
    *connection = (struct link_connection){
        .link = link,
        .address = NET_GATEWAY_ADDRESS,
        .port = choose_port(link, guest_port),
        .guest_port = guest_port,
        .calling = true,
    };
    make_ring(connection, SMALL_WINDOW);
    link->connections[link->connection_count++] = connection;

    if (link->started)
        send_call(connection);
    return connection;
}

/* A connection that has carried a window's worth gets a large one, if any is left. */
static bool deserves_large_window(const struct link_connection *connection)
{
    return connection->capacity == SMALL_WINDOW && connection->taken >= SMALL_WINDOW &&
           connection->link->large_window_count < LARGE_WINDOWS_MAX;
}

/* An acknowledgement is worth a frame once it opens the window by a quarter of the ring. */
static bool window_update_is_due(const struct link_connection *connection)
{
    size_t offered = connection->receive_limit - connection->receive_next;

    return !connection->guest_finished &&
           connection->unread + offered <= connection->capacity * 3 / 4;
}

size_t tcp_read(struct link_connection *connection, char *bytes, size_t size)
{
    size_t in_one_run = MIN(connection->unread, connection->capacity - connection->start);
    size_t count = MIN(size, in_one_run);
    if (!count)
        return 0;

    memcpy(bytes, connection->ring + connection->start, count);
    connection->start = (connection->start + count) % connection->capacity;
    connection->unread -= count;
    connection->taken += count;

    if (!connection->unread) {
        connection->start = 0;
        if (deserves_large_window(connection))
            make_ring(connection, LARGE_WINDOW);
    }

    if (window_update_is_due(connection))
        send_flags(connection, 0);
    return count;
}

size_t tcp_write(struct link_connection *connection, struct piece bytes)
{
    /* The guest can move the limit back, which makes this negative. */
    int32_t window = (int32_t)(connection->send_limit - connection->send_next);
    if (connection->reset || connection->shut || window <= 0)
        return 0;

    struct piece payload = piece_take(&bytes, (size_t)MIN(window, NET_TCP_MSS));
    send_segment(connection, TH_ACK, payload);
    return payload.size;
}

bool tcp_is_at_end(const struct link_connection *connection)
{
    return connection->guest_finished && !connection->reset && !connection->unread;
}

void tcp_shutdown(struct link_connection *connection)
{
    if (!connection->shut)
        send_flags(connection, TH_FIN);
    connection->shut = true;
}

void tcp_close(struct link_connection *connection, bool reset)
{
    struct link *link = connection->link;

    /* A guest that has not started the link has heard of no call, and takes no frames. */
    if (connection->calling && !link->started)
        connection->reset = true;

    if (reset || !connection->ring)
        send_reset(connection);
    else
        tcp_shutdown(connection);

    for (size_t i = 0; i < link->connection_count; i++) {
        if (link->connections[i] == connection) {
            link->connection_count--;
            link->connections[i] = link->connections[link->connection_count];
            break;
        }
    }
    if (connection->capacity == LARGE_WINDOW)
        link->large_window_count--;

    free(connection->ring);
    free(connection);
}
