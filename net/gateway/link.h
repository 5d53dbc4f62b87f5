/*
 * The gateway's link to the guest. guest/abi/net.h describes the protocol.
 *
 *   receive_frames ──▶ dns.c, tcp.c ──▶ link_send
 *
 * Together these end the guest's Ethernet, IP, TCP and DNS, and show the layers above only
 * connections to a name and a port. Every frame is hostile, and is read only through piece.h.
 * Addresses are in host order.
 *
 * Nothing here keeps time or queues a frame. Sending blocks the whole gateway while the link is
 * full: a guest that does not take its frames holds up nobody but itself.
 */
#pragma once

#include <openssl/bio.h>

#include "guest/abi/net.h"
#include "net/gateway/address_book.h"
#include "net/piece.h"

/* Past this many, counting those that wait for an answer, a connection is reset at once. */
#define LINK_CONNECTIONS_MAX 1024

struct link_connection;

struct link {
    /* The owner sets these, and zeroes the rest. */
    int fd; /* joins the gateway to the monitor */
    /* Whether DNS may answer for a name, which is lower-case letters, digits, '-', '_' and dots. */
    bool (*name_granted)(struct link *link, const char *name);
    /* The guest wants to connect. Answer later, with tcp_accept. NULL was one too many. */
    void (*connecting)(struct link_connection *connection);
    BIO_METHOD *transport; /* from transport_make_method */
    void *owner;

    bool started;        /* the guest has restarted it at least once */
    bool ended;          /* the monitor has closed its end */
    bool uses_checksums; /* the guest has sent one, so it gets them too */
    struct link_connection *connections[LINK_CONNECTIONS_MAX];
    size_t connection_count;
    size_t large_window_count;
    uint16_t last_port; /* that tcp_call used */
    struct address_book addresses;
    char frame[NET_FRAME_MAX]; /* the latest that came */
};

/*
 * What a checksum field holds, which is 0 for a guest that uses none. `pseudo_header` is the sum of
 * that header's fields, and `header` has an even size.
 */
uint16_t link_checksum(const struct link *link, uint64_t pseudo_header, struct piece header,
                       struct piece payload);

/* Sends the guest an IP packet that is made of two parts. */
void link_send(struct link *link, uint8_t protocol, uint32_t source, struct piece header,
               struct piece payload);

/* Handles a bounded number of waiting frames. False once the link has ended. */
bool receive_frames(struct link *link);
