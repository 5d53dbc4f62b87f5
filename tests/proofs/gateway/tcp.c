/*
 * TCP, for a segment of any content and size, and a connection in any state. connection_is_sound
 * holds of a new connection, and each step keeps it. The link has room for two connections here.
 *
 * Bound: HOST_MAX = 15
 * Bound: LINK_CONNECTIONS_MAX = 2
 * Bound: NET_BOOK_LINES_MAX = 2
 * Unwind: 3
 * Wraps: `connection->receive_next`
 * Wraps: `connection->send_next`
 * Wraps: `begun_by: return (struct link_connection){`
 * Wraps: `segment->acknowledged + segment->window`
 */
#include "tests/proofs/models/copies.h"
#include "tests/proofs/models/format.h"

#include "net/gateway/tcp.c"

static struct link link_to_guest;
static struct link_connection connection, fresh;

/* The window that the guest has been offered is never more than the ring has free. */
static bool connection_is_sound(const struct link_connection *checked)
{
    if (!checked->ring)
        return checked->capacity == 0 && checked->unread == 0 && !checked->calling;

    uint32_t window = (uint32_t)((int64_t)checked->receive_limit - checked->receive_next);
    bool takes_bytes = !checked->guest_finished && !checked->calling && !checked->reset;
    return is_writable(checked->ring, checked->capacity) && checked->start < checked->capacity &&
           checked->unread <= checked->capacity && (!checked->calling || checked->unread == 0) &&
           (!takes_bytes || window <= checked->capacity - checked->unread);
}

uint16_t link_checksum(const struct link *link, uint64_t pseudo_header, struct piece header,
                       struct piece payload)
{
    return ANY(uint16_t);
}

void link_send(struct link *link, uint8_t protocol, uint32_t source, struct piece header,
               struct piece payload)
{
    REQUIRE(is_readable(header.data, header.size) && is_readable(payload.data, payload.size));
}

void fiber_wake(struct fiber *fiber)
{
}

const char *address_book_name(const struct address_book *book, uint32_t address)
{
    return any_bool() ? "name" : NULL;
}

const char *inet_ntop(int family, const void *address, char *text, socklen_t size)
{
    REQUIRE(is_writable(text, size));
    return text;
}

void *xcalloc(size_t count, size_t size)
{
    return &fresh;
}

void *xreallocarray(void *old, size_t count, size_t size)
{
    return any_bytes(count * size);
}

void free(void *memory)
{
}

static void connecting(struct link_connection *begun)
{
    if (begun)
        CLAIM(connection_is_sound(begun), "a new connection is sound");
}

static void make_any_connection(void)
{
    connection = ANY(struct link_connection);
    connection.link = &link_to_guest;
    connection.capacity = any_bool() ? 0 : any_bool() ? SMALL_WINDOW : LARGE_WINDOW;
    connection.ring = connection.capacity ? any_bytes(connection.capacity) : NULL;
    connection.start = any_up_to(LARGE_WINDOW - 1);
    connection.unread = any_up_to(LARGE_WINDOW);
    connection.taken = any_up_to(COUNT_MAX);
    ASSUME(connection_is_sound(&connection));

    link_to_guest.connecting = connecting;
    link_to_guest.connections[0] = &connection;
    link_to_guest.connections[1] = &connection;
    link_to_guest.connection_count = any_up_to(LINK_CONNECTIONS_MAX);
}

/*
 * No segment writes past a connection's ring, or over bytes that are still unread.
 *
 * Without: `if (segment->payload.size > window)`
 * Without: `may_come_next: if (!connection->ring)`
 * Without: `open_connection: if (link->connection_count == LINK_CONNECTIONS_MAX)`
 * Slow: it takes over two seconds
 */
void prove_segment(void)
{
    make_any_connection();
    size_t size = any_up_to(NET_MTU);

    tcp_receive(&link_to_guest, ANY(uint32_t), (struct piece){any_bytes(size), size});

    CLAIM(connection_is_sound(&connection), "the connection is sound after a segment");
}

/*
 * Accepting a connection, and reading from it, offer the guest only room that is free.
 *
 * Mutant: `(uint32_t)(connection->capacity - connection->unread)` -> `connection->capacity`
 */
void prove_window(void)
{
    make_any_connection();
    size_t size = ANY(uint32_t);

    if (connection.ring)
        tcp_read(&connection, any_bytes(size), size);
    else if (connection.start == 0)
        tcp_accept(&connection);

    CLAIM(connection_is_sound(&connection), "the connection is sound after its owner's step");
}
