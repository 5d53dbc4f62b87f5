/* What the parts of the link layer share. guest/abi/net.h describes the protocol. */
#pragma once

#include "guest/abi/net.h"
#include "net/gateway/link.h"
#include "net/gateway/link/packet.h"

#define REPLY_MAX 512

struct link {
    int fd;
    struct link_callbacks callbacks;
    bool full;      /* a frame did not fit, and nothing is sent until there is room again */
    int send_error; /* an errno that ends the gateway */

    /* An answer that belongs to no connection. No frame is read until it has gone. */
    struct {
        uint8_t protocol;
        uint32_t source;
        size_t size;
        uint8_t bytes[REPLY_MAX];
    } reply;

    struct link_connection *connections[LINK_CONNECTIONS_MAX];
    size_t connection_count, large_window_count;
    char *names[NET_NAMES_MAX]; /* name N has the address NET_NAMES_BASE + N */
    size_t name_count;
    uint8_t frame[NET_FRAME_MAX];
};

/* Addresses are in host order. */

/* Sends an IP packet made of two parts to the guest. False if there is no room for it. */
bool link_send(struct link *link, uint8_t protocol, uint32_t source, struct packet header,
               struct packet payload);
/* Answers the frame that is being handled, as soon as there is room. */
void link_reply(struct link *link, uint8_t protocol, uint32_t source, const void *bytes,
                size_t size);

void tcp_receive(struct link *link, uint32_t destination, struct packet segment);
/* Sends the handshakes, windows and ends that are due. */
void tcp_send_due(struct link *link);
/* Tells those who found the link full to try again. */
void tcp_wake_writers(struct link *link);
/* As if the guest had reset each connection. */
void tcp_reset_all(struct link *link);
void tcp_free_all(struct link *link);

void dns_receive(struct link *link, uint32_t destination, struct packet datagram);
/* The name that was given an address, or NULL. */
const char *dns_name(const struct link *link, uint32_t address);
