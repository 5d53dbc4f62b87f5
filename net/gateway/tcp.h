/* The gateway's end of the guest's TCP connections. No call waits for the guest's answer. */
#pragma once

#include "net/fiber.h"
#include "net/gateway/link.h"

struct link_connection {
    struct link *link;
    char host[HOST_MAX + 1]; /* the name that has the address, or else the address as text */
    uint32_t address;
    uint16_t port, guest_port;

    /* The owner's, or NULL. Both are woken when there may be bytes, room, an end or a reset. */
    struct fiber *main, *sender;

    bool calling; /* we have begun it, and the guest has not accepted it */

    /* Both may be true while bytes from before are still unread. */
    bool guest_finished; /* its FIN has come */
    bool reset;          /* by either end */
    bool shut;           /* our FIN has gone */

    /* The rest is tcp.c's. A limit is the first sequence number past the window. */
    uint32_t send_next, send_limit;
    uint32_t receive_next, receive_limit;
    char *ring; /* what the guest has sent; NULL until we have accepted or begun it */
    size_t capacity, start, unread;
    uint64_t taken; /* by the owner, in all */
};

/* Takes a segment that the guest has sent to `destination`. */
void tcp_receive(struct link *link, uint32_t destination, struct piece bytes);

/* Wakes every connection's owner. */
void tcp_wake_all(struct link *link);
/* The same, as if the guest had reset each. One that is still calling calls again. */
void tcp_reset_all(struct link *link);

/* Completes the handshake that the guest began. */
void tcp_accept(struct link_connection *connection);

/*
 * Begins a connection to a port of the guest's. Its owner is woken when it is no longer `calling`,
 * or is reset. NULL if the link has too many.
 */
struct link_connection *tcp_call(struct link *link, uint16_t guest_port);

/* Both return how many bytes they moved, which is 0 if none can move now. */
size_t tcp_read(struct link_connection *connection, char *bytes, size_t size);
size_t tcp_write(struct link_connection *connection, struct piece bytes);

/* Whether the guest has ended its side in order, and all that it sent has been read. */
bool tcp_is_at_end(const struct link_connection *connection);

/* Half-close: a FIN follows the bytes written so far. */
void tcp_shutdown(struct link_connection *connection);

/*
 * Frees the connection; call it once for each, whatever the guest has done. One that was never
 * accepted is refused. Otherwise all that was written is followed by a reset if `reset`, and else
 * by a FIN. Unread bytes are dropped, and later ones draw a reset.
 */
void tcp_close(struct link_connection *connection, bool reset);
