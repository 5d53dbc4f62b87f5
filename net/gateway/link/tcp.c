/*
 * The gateway's end of TCP. The link loses nothing, so what is written goes straight out, and only
 * what the guest sends is held: in a ring, whose free part is the window.
 *
 * Memory is bounded by SMALL_WINDOW for each connection, and LARGE_WINDOW for a few busy ones.
 */
#include <arpa/inet.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "net/gateway/link/internal.h"

#define SMALL_WINDOW      (64 * KIB)
#define LARGE_WINDOW      MIB
#define LARGE_WINDOWS_MAX 16

struct link_connection {
    struct link *link;
    void *owner; /* NULL once it has been given back */
    uint32_t address;
    uint16_t port, guest_port; /* in network order */

    uint8_t due; /* SYN, FIN or RST, still to be sent */
    bool accepted, shut, guest_finished, reset;
    bool wants_room; /* a write found the link full */
    uint32_t send_next, send_limit;
    uint32_t receive_next, receive_limit;

    uint8_t *ring; /* NULL until it is needed */
    size_t capacity, start, unread;
    uint64_t received;
};

/* Where the window could end now. */
static uint32_t possible_limit(const struct link_connection *connection)
{
    return connection->receive_next + (uint32_t)(connection->capacity - connection->unread);
}

static bool send_segment(struct link_connection *connection, uint8_t flags, struct packet payload)
{
    uint32_t limit = possible_limit(connection);
    struct net_tcp header = {
        .source = connection->port,
        .destination = connection->guest_port,
        .sequence = htonl(connection->send_next),
        .acknowledged = htonl(connection->receive_next),
        .words = NET_TCP_PLAIN,
        .flags = flags | NET_TCP_ACK,
        .window = htons((uint16_t)((limit - connection->receive_next) >> NET_WINDOW_SHIFT)),
    };
    if (!link_send(connection->link, IPPROTO_TCP, connection->address,
                   (struct packet){(uint8_t *)&header, sizeof header}, payload))
        return false;
    connection->receive_limit = limit;
    connection->send_next += (uint32_t)payload.size + (flags & (NET_TCP_SYN | NET_TCP_FIN) ? 1 : 0);
    connection->due &= (uint8_t)~flags;
    return true;
}

/* False if something is still due. */
static bool send_due(struct link_connection *connection)
{
    static const uint8_t order[] = {NET_TCP_SYN, NET_TCP_FIN, NET_TCP_RST};
    for (size_t i = 0; i < sizeof order; i++) {
        if (connection->due & order[i] && !send_segment(connection, order[i], (struct packet){0}))
            return false;
    }
    bool open = connection->accepted && !connection->reset && !connection->guest_finished;
    if (open && possible_limit(connection) - connection->receive_limit >= connection->capacity / 4)
        return send_segment(connection, 0, (struct packet){0});
    return true;
}

static void forget(struct link *link, size_t index)
{
    struct link_connection *connection = link->connections[index];
    link->connections[index] = link->connections[--link->connection_count];
    link->large_window_count -= connection->capacity == LARGE_WINDOW;
    free(connection->ring);
    free(connection);
}

void tcp_send_due(struct link *link)
{
    for (size_t i = link->connection_count; i-- > 0;) {
        if (send_due(link->connections[i]) && !link->connections[i]->owner)
            forget(link, i);
    }
}

void tcp_free_all(struct link *link)
{
    while (link->connection_count)
        forget(link, 0);
}

static void tell_owner(const struct link_connection *connection)
{
    if (connection->owner)
        connection->link->callbacks.changed(connection->owner);
}

static void take_reset(struct link_connection *connection)
{
    connection->reset = true;
    connection->due = 0;
    tell_owner(connection);
}

void tcp_reset_all(struct link *link)
{
    for (size_t i = 0; i < link->connection_count; i++)
        take_reset(link->connections[i]);
}

void tcp_wake_writers(struct link *link)
{
    for (size_t i = 0; i < link->connection_count; i++) {
        if (link->connections[i]->wants_room) {
            link->connections[i]->wants_room = false;
            tell_owner(link->connections[i]);
        }
    }
}

static struct link_connection *find(struct link *link, uint32_t address,
                                    const struct net_tcp *header)
{
    for (size_t i = 0; i < link->connection_count; i++) {
        struct link_connection *connection = link->connections[i];
        bool over = connection->reset || (connection->shut && connection->guest_finished);
        if (connection->guest_port == header->source && connection->port == header->destination &&
            connection->address == address && !over)
            return connection;
    }
    return NULL;
}

static void refuse(struct link *link, uint32_t address, const struct net_tcp *header)
{
    struct net_tcp reset = {
        .source = header->destination,
        .destination = header->source,
        .sequence = header->acknowledged,
        .acknowledged = htonl(ntohl(header->sequence) + 1),
        .words = NET_TCP_PLAIN,
        .flags = NET_TCP_RST | NET_TCP_ACK,
    };
    link_reply(link, IPPROTO_TCP, address, &reset, sizeof reset);
}

static uint32_t window_of(const struct net_tcp *header)
{
    return (uint32_t)ntohs(header->window) << NET_WINDOW_SHIFT;
}

static bool open_connection(struct link *link, uint32_t address, const struct net_tcp *header)
{
    if (link->connection_count == LINK_CONNECTIONS_MAX)
        return false;
    struct link_connection *connection = xcalloc(1, sizeof *connection);
    *connection = (struct link_connection){
        .link = link,
        .address = address,
        .port = header->destination,
        .guest_port = header->source,
        .send_limit = 1 + window_of(header),
        .receive_next = ntohl(header->sequence) + 1,
        .receive_limit = ntohl(header->sequence) + 1,
        .capacity = SMALL_WINDOW,
    };
    char dotted[INET_ADDRSTRLEN];
    const char *host =
        dns_name(link, address)
            ?: inet_ntop(AF_INET, &(uint32_t){htonl(address)}, dotted, sizeof dotted);
    connection->owner = link->callbacks.connecting(link->callbacks.context, connection, host,
                                                   ntohs(header->destination));
    if (!connection->owner) {
        free(connection);
        return false;
    }
    link->connections[link->connection_count++] = connection;
    return true;
}

static void store(struct link_connection *connection, struct packet payload)
{
    if (!connection->ring)
        connection->ring = xreallocarray(NULL, connection->capacity, 1);
    size_t end = (connection->start + connection->unread) % connection->capacity;
    connection->unread += payload.size;
    connection->received += payload.size;
    connection->receive_next += (uint32_t)payload.size;
    packet_read(&payload, connection->ring + end, MIN(payload.size, connection->capacity - end));
    packet_read(&payload, connection->ring, payload.size);
}

/* False if the segment breaks the protocol, or has bytes that nobody will read. */
static bool take_segment(struct link_connection *connection, const struct net_tcp *header,
                         struct packet payload)
{
    bool finishing = header->flags & NET_TCP_FIN;
    if (!connection->accepted || (header->flags & (NET_TCP_SYN | NET_TCP_ACK)) != NET_TCP_ACK ||
        ntohl(header->sequence) != connection->receive_next ||
        payload.size > connection->receive_limit - connection->receive_next ||
        (connection->guest_finished && (finishing || payload.size)) ||
        (payload.size && !connection->owner))
        return false;
    connection->send_limit = ntohl(header->acknowledged) + window_of(header);
    if (payload.size)
        store(connection, payload);
    if (finishing) {
        connection->guest_finished = true;
        connection->receive_next++;
    }
    return true;
}

void tcp_receive(struct link *link, uint32_t destination, struct packet segment)
{
    struct net_tcp header;
    if (!packet_read(&segment, &header, sizeof header) ||
        !packet_skip_options(&segment, sizeof header, header.words >> 4))
        return;
    struct link_connection *connection = find(link, destination, &header);
    if (header.flags & NET_TCP_RST) {
        if (connection)
            take_reset(connection);
    } else if (connection) {
        if (!take_segment(connection, &header, segment)) {
            connection->reset = true;
            connection->due |= NET_TCP_RST;
        }
        tell_owner(connection);
    } else if (segment.size ||
               (header.flags & NET_TCP_SYN && !open_connection(link, destination, &header))) {
        refuse(link, destination, &header);
    }
}

void link_accept(struct link_connection *connection)
{
    if (!connection->accepted && !connection->reset)
        connection->due |= NET_TCP_SYN;
    connection->accepted = true;
}

/* A connection that has carried a window's worth gets a large one, if any is left. */
static void consider_growing(struct link_connection *connection)
{
    struct link *link = connection->link;
    if (connection->capacity == LARGE_WINDOW || connection->received < SMALL_WINDOW ||
        link->large_window_count == LARGE_WINDOWS_MAX)
        return;
    link->large_window_count++;
    connection->capacity = LARGE_WINDOW;
    free(connection->ring);
    connection->ring = NULL;
}

ssize_t link_read(struct link_connection *connection, void *bytes, size_t size)
{
    if (!connection->unread)
        return connection->reset ? LINK_RESET : connection->guest_finished ? 0 : LINK_AGAIN;
    size = MIN(size, connection->unread);
    size_t first = MIN(size, connection->capacity - connection->start);
    memcpy(bytes, connection->ring + connection->start, first);
    memcpy((uint8_t *)bytes + first, connection->ring, size - first);
    connection->unread -= size;
    connection->start = connection->unread ? (connection->start + size) % connection->capacity : 0;
    if (!connection->unread)
        consider_growing(connection);
    return (ssize_t)size;
}

ssize_t link_write(struct link_connection *connection, const void *bytes, size_t size)
{
    if (connection->reset || connection->shut)
        return LINK_RESET;
    size_t done = 0;
    bool has_room = !connection->due || send_due(connection);
    while (connection->accepted && has_room && done < size) {
        int32_t window = (int32_t)(connection->send_limit - connection->send_next);
        if (window <= 0)
            break;
        size_t count = MIN(MIN(size - done, (size_t)window), NET_TCP_MSS);
        has_room =
            send_segment(connection, 0, (struct packet){(const uint8_t *)bytes + done, count});
        done += has_room ? count : 0;
    }
    connection->wants_room = !has_room;
    return done ? (ssize_t)done : LINK_AGAIN;
}

bool link_guest_closed(const struct link_connection *connection)
{
    return connection->guest_finished || connection->reset;
}

bool link_guest_reset(const struct link_connection *connection)
{
    return connection->reset;
}

void link_shutdown(struct link_connection *connection)
{
    if (!connection->shut && !connection->reset)
        connection->due |= NET_TCP_FIN;
    connection->shut = true;
}

/* It is forgotten once its last segment has gone. Later bytes then find no connection. */
void link_close(struct link_connection *connection, bool reset)
{
    connection->owner = NULL;
    connection->unread = 0;
    if (!reset && connection->accepted)
        link_shutdown(connection);
    else if (!connection->reset)
        connection->due |= NET_TCP_RST;
    connection->reset |= reset || !connection->accepted;
}
