/*
 * The gateway's link layer: it ends the guest's Ethernet, IP, TCP and DNS, and shows the layers
 * above only connections to a name and a port. guest/abi/net.h describes the protocol. Every frame
 * is hostile, and is read only through piece.h. Addresses are in host order.
 *
 * Nothing here keeps time or queues a frame. Sending blocks the whole gateway while the link is
 * full: a guest that does not take its frames holds up nobody but itself.
 */
#pragma once

#include <openssl/bio.h>

#include "guest/abi/net.h"
#include "net/fiber.h"
#include "net/piece.h"
#include "policy/host.h"

/* Past this many, counting those that wait for an answer, a connection is reset at once. */
#define LINK_CONNECTIONS_MAX 1024

struct link_connection {
    struct link *link;
    char host[HOST_MAX + 1]; /* the name that the address was given to, or else the address */
    uint32_t address;
    uint16_t port, guest_port;
    /* The owner's, or NULL. Both are woken when there may be bytes, room, an end or a reset. */
    struct fiber *main, *sender;
    /* The guest's FIN, or a reset, has come, even if bytes before it are still unread. */
    bool guest_finished, reset;

    bool shut;
    uint32_t send_next, send_limit, receive_next, receive_limit;
    char *ring; /* NULL until it is accepted */
    size_t capacity, start, unread;
    uint64_t taken;
};

/* The owner fills in the first four members, and zeroes the rest. */
struct link {
    int fd; /* joins the gateway to the monitor */
    /*
     * Whether DNS may answer for a name, which is lower-case letters, digits, '-', '_' and inner
     * dots. If so the link gives it an address of its own for the rest of the task.
     */
    bool (*name_granted)(struct link *link, const char *name);
    /* The guest wants to connect. Answer later, with link_accept. NULL was one too many. */
    void (*connecting)(struct link_connection *connection);
    BIO_METHOD *transport; /* from link_make_transport */

    bool ended; /* the monitor has closed its end */
    struct link_connection *connections[LINK_CONNECTIONS_MAX];
    size_t connection_count, large_window_count;
    char *names[NET_NAMES_MAX]; /* name N has the address NET_NAMES_BASE + N */
    size_t name_count;
    char frame[NET_FRAME_MAX];
};

/* frames.c */

/* Handles a bounded number of waiting frames. False once the link has ended. */
bool link_process(struct link *link);
/* Sends the guest an IP packet that is made of two parts. */
void link_send(struct link *link, uint8_t protocol, uint32_t source, struct piece header,
               struct piece payload);

/* dns.c */

void dns_receive(struct link *link, uint32_t destination, struct piece datagram);
/*
 * The address of a name, or 0 if none is left. Names get theirs in the order asked, so those that
 * the owner asks for at the start keep them when a checkpoint resumes elsewhere.
 */
uint32_t dns_address_for(struct link *link, const char *name);

/* tcp.c */

void tcp_receive(struct link *link, uint32_t destination, struct piece segment);
/* Wakes every connection's owner, with `reset` as if the guest had reset each. */
void tcp_wake_all(struct link *link, bool reset);

BIO_METHOD *link_make_transport(void);
/* Completes the handshake. Returns the stream as a non-blocking BIO, for the caller to free. */
BIO *link_accept(struct link_connection *connection);
/* Half-close: a FIN follows the bytes written so far. */
void link_shutdown(struct link_connection *connection);
/*
 * Frees the connection; call it once for each, whatever the guest has done. One that was never
 * accepted is refused. Otherwise all that was written is followed by a reset if `reset`, and else
 * by a FIN. Unread bytes are dropped, and later ones draw a reset.
 */
void link_close(struct link_connection *connection, bool reset);
