/*
 * The gateway's end of TCP. The link loses nothing, so what is written goes straight out, and only
 * what the guest sends is held: in a ring, whose free part is the window.
 *
 * Memory is bounded by SMALL_WINDOW for each connection, and LARGE_WINDOW for a few busy ones.
 */
#include <arpa/inet.h>
#include <netinet/tcp.h>

#include "base/alloc.h"
#include "net/gateway/link.h"
#include "net/service.h"

#define SMALL_WINDOW      (64 * KIB)
#define LARGE_WINDOW      MIB
#define LARGE_WINDOWS_MAX 16

static void send_segment(struct link_connection *connection, uint8_t flags, struct piece payload)
{
    uint32_t window = (uint32_t)(connection->capacity - connection->unread);
    struct tcphdr header = {
        .th_sport = htons(connection->port),
        .th_dport = htons(connection->guest_port),
        .th_seq = htonl(connection->send_next),
        .th_ack = htonl(connection->receive_next),
        .th_off = sizeof header / 4,
        .th_flags = flags | TH_ACK,
        .th_win = htons((uint16_t)(window >> NET_WINDOW_SHIFT)),
    };
    link_send(connection->link, IPPROTO_TCP, connection->address,
              (struct piece){(char *)&header, sizeof header}, payload);
    connection->receive_limit = connection->receive_next + window;
    connection->send_next += (uint32_t)payload.size + (flags & (TH_SYN | TH_FIN) ? 1 : 0);
}

/* Nothing follows a reset. */
static void send_flags(struct link_connection *connection, uint8_t flags)
{
    if (!connection->reset)
        send_segment(connection, flags, (struct piece){0});
    connection->reset |= flags == TH_RST;
}

void tcp_wake_all(struct link *link, bool reset)
{
    for (size_t i = 0; i < link->connection_count; i++) {
        link->connections[i]->reset |= reset;
        fiber_wake(link->connections[i]->main);
        fiber_wake(link->connections[i]->sender);
    }
}

static struct link_connection *find(struct link *link, uint32_t address,
                                    const struct tcphdr *header)
{
    for (size_t i = 0; i < link->connection_count; i++) {
        struct link_connection *connection = link->connections[i];
        bool over = connection->reset || (connection->shut && connection->guest_finished);
        if (connection->guest_port == ntohs(header->th_sport) &&
            connection->port == ntohs(header->th_dport) && connection->address == address && !over)
            return connection;
    }
    return NULL;
}

static uint32_t window_of(const struct tcphdr *header)
{
    return (uint32_t)ntohs(header->th_win) << NET_WINDOW_SHIFT;
}

/* A segment that belongs to no connection opens one, or is refused. */
static void take_stray(struct link *link, uint32_t address, const struct tcphdr *header, bool opens)
{
    struct link_connection fresh = {
        .link = link,
        .address = address,
        .port = ntohs(header->th_dport),
        .guest_port = ntohs(header->th_sport),
        .send_limit = 1 + window_of(header),
        .receive_next = ntohl(header->th_seq) + 1,
    };
    if (!opens || link->connection_count == LINK_CONNECTIONS_MAX) {
        if (opens)
            link->connecting(NULL);
        fresh.send_next = ntohl(header->th_ack);
        send_flags(&fresh, TH_RST);
        return;
    }
    if (address - NET_NAMES_BASE < link->name_count)
        snprintf(fresh.host, sizeof fresh.host, "%s", link->names[address - NET_NAMES_BASE]);
    else
        inet_ntop(AF_INET, &(uint32_t){htonl(address)}, fresh.host, sizeof fresh.host);
    struct link_connection *connection = memcpy(xcalloc(1, sizeof fresh), &fresh, sizeof fresh);
    link->connections[link->connection_count++] = connection;
    link->connecting(connection);
}

/* False if the segment breaks the protocol. */
static bool take_segment(struct link_connection *connection, const struct tcphdr *header,
                         struct piece payload)
{
    bool finishing = header->th_flags & TH_FIN;
    if (!connection->ring || (header->th_flags & (TH_SYN | TH_ACK)) != TH_ACK ||
        ntohl(header->th_seq) != connection->receive_next ||
        payload.size > connection->receive_limit - connection->receive_next ||
        (connection->guest_finished && (finishing || payload.size)))
        return false;
    connection->send_limit = ntohl(header->th_ack) + window_of(header);
    connection->receive_next += (uint32_t)payload.size + finishing;
    connection->guest_finished |= finishing;
    size_t end = (connection->start + connection->unread) % connection->capacity;
    connection->unread += payload.size;
    piece_read(&payload, connection->ring + end, connection->capacity - end);
    piece_read(&payload, connection->ring, payload.size);
    return true;
}

void tcp_receive(struct link *link, uint32_t destination, struct piece segment)
{
    struct tcphdr header;
    if (!piece_read(&segment, &header, sizeof header) || header.th_off < sizeof header / 4 ||
        !piece_read(&segment, NULL, 4UL * header.th_off - sizeof header))
        return;
    struct link_connection *connection = find(link, destination, &header);
    if (connection) {
        connection->reset = header.th_flags & TH_RST;
        if (!connection->reset && !take_segment(connection, &header, segment))
            send_flags(connection, TH_RST);
        fiber_wake(connection->main);
        fiber_wake(connection->sender);
    } else if (!(header.th_flags & TH_RST) && (segment.size || header.th_flags & TH_SYN)) {
        take_stray(link, destination, &header, !segment.size);
    }
}

/* The ring must be empty. */
static void make_ring(struct link_connection *connection, size_t capacity)
{
    free(connection->ring);
    connection->ring = xreallocarray(NULL, capacity, 1);
    connection->capacity = capacity;
    connection->link->large_window_count += capacity == LARGE_WINDOW;
}

/* The result of a read or a write that can move nothing: for now, or for good. */
static int stall(BIO *transport, int direction, bool for_good)
{
    const struct link_connection *connection = BIO_get_data(transport);
    BIO_clear_retry_flags(transport);
    if (!for_good && !connection->link->ended)
        BIO_set_flags(transport, direction | BIO_FLAGS_SHOULD_RETRY);
    errno = ECONNRESET;
    return -1;
}

static long transport_control(BIO *transport, int command, long number, void *pointer)
{
    (void)number, (void)pointer;
    const struct link_connection *connection = BIO_get_data(transport);
    bool at_end = connection->guest_finished && !connection->reset && !connection->unread;
    return command == BIO_CTRL_FLUSH || (command == BIO_CTRL_EOF && at_end);
}

static int transport_read(BIO *transport, char *bytes, int size)
{
    struct link_connection *connection = BIO_get_data(transport);
    BIO_clear_retry_flags(transport);
    if (!connection->unread)
        return BIO_eof(transport) ? 0 : stall(transport, BIO_FLAGS_READ, connection->reset);
    size_t count =
        MIN(MIN((size_t)size, connection->unread), connection->capacity - connection->start);
    memcpy(bytes, connection->ring + connection->start, count);
    connection->unread -= count;
    connection->taken += count;
    connection->start = connection->unread ? (connection->start + count) % connection->capacity : 0;
    /* A connection that has carried a window's worth gets a large one, if any is left. */
    if (!connection->unread && connection->capacity == SMALL_WINDOW &&
        connection->taken >= SMALL_WINDOW &&
        connection->link->large_window_count < LARGE_WINDOWS_MAX)
        make_ring(connection, LARGE_WINDOW);
    size_t offered = connection->receive_limit - connection->receive_next;
    if (!connection->guest_finished && connection->unread + offered <= connection->capacity * 3 / 4)
        send_flags(connection, 0);
    return (int)count;
}

static int transport_write(BIO *transport, const char *bytes, int size)
{
    struct link_connection *connection = BIO_get_data(transport);
    int32_t window = (int32_t)(connection->send_limit - connection->send_next);
    if (connection->reset || connection->shut || window <= 0)
        return stall(transport, BIO_FLAGS_WRITE, connection->reset || connection->shut);
    int count = MIN(MIN(size, window), NET_TCP_MSS);
    send_segment(connection, 0, (struct piece){bytes, (size_t)count});
    return count;
}

BIO_METHOD *link_make_transport(void)
{
    BIO_METHOD *method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "link");
    if (!method || !BIO_meth_set_read(method, transport_read) ||
        !BIO_meth_set_write(method, transport_write) ||
        !BIO_meth_set_ctrl(method, transport_control))
        service_fail("out of memory");
    return method;
}

BIO *link_accept(struct link_connection *connection)
{
    BIO *transport = BIO_new(connection->link->transport);
    if (!transport)
        service_fail("out of memory");
    BIO_set_data(transport, connection);
    make_ring(connection, SMALL_WINDOW);
    send_flags(connection, TH_SYN);
    return transport;
}

void link_shutdown(struct link_connection *connection)
{
    if (!connection->shut)
        send_flags(connection, TH_FIN);
    connection->shut = true;
}

void link_close(struct link_connection *connection, bool reset)
{
    struct link *link = connection->link;
    if (reset || !connection->ring)
        send_flags(connection, TH_RST);
    link_shutdown(connection);
    for (size_t i = 0; i < link->connection_count; i++)
        if (link->connections[i] == connection)
            link->connections[i] = link->connections[--link->connection_count];
    link->large_window_count -= connection->capacity == LARGE_WINDOW;
    free(connection->ring);
    free(connection);
}
