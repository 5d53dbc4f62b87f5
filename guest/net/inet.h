/* AF_INET and AF_INET6. Every address is held as IPv6, with IPv4 in its mapped form. */
#pragma once

#include "guest/net/socket.h"
#include "guest/net/wire.h"

#define LOOPBACK_INDEX 1
#define LINK_INDEX     2

struct endpoint {
    struct in6_addr address;
    u16 port; /* in host order */
};

struct inet_socket {
    struct socket socket;
    struct endpoint local, remote; /* it is in the table of ports once local.port is set */
    struct in6_addr bound_address; /* what `local` goes back to without a connection */
    struct link in_port;
};

struct tcp_socket {
    struct inet_socket inet;
    bool connect_unreported; /* connect has not yet told how the attempt ended */
    bool was_connected;

    /* Over the loopback. */
    struct tcp_socket *peer;     /* NULL once it has closed */
    struct tcp_socket *listener; /* in whose `callers` this waits for room in the backlog */
    struct list callers;
    struct link in_callers;
    bool has_urgent;
    u8 urgent;

    /* Over the link. */
    bool on_link, orphan, due, syn_sent, fin_sent;
    struct link in_link, in_due;
    struct bytes unsent;
    u32 send_next, send_limit, receive_next, receive_limit;
};

static inline struct inet_socket *inet_of(const struct socket *socket)
{
    return container_of(socket, struct inet_socket, socket);
}

static inline struct tcp_socket *tcp_of(const struct socket *socket)
{
    return container_of(inet_of(socket), struct tcp_socket, inet);
}

/* inet.c: addresses, routes and ports. IPv4 addresses are in host order. */

struct in6_addr address_of_ipv4(u32 ipv4);
u32 address_to_ipv4(struct in6_addr address);
bool address_is_ipv4(struct in6_addr address);
bool address_is_local(struct in6_addr address);
bool endpoint_equals(struct endpoint a, struct endpoint b);
void endpoint_to_address(int family, struct endpoint endpoint, struct address *address);

void inet_init(struct socket *socket);
int inet_bind(struct socket *socket, const struct address *address);
/* Gives it a port if it has none: 0 or -EADDRINUSE. */
int inet_ensure_port(struct inet_socket *self);
/* Whether another socket's claim on its port conflicts with this one's. */
bool inet_port_is_taken(const struct inet_socket *self);
/* Enters a socket whose `local` is set in the table of ports. */
void inet_claim_port(struct inet_socket *self);
void inet_release_port(struct inet_socket *self);
void inet_name(const struct socket *socket, bool peer, struct address *address);
/* Finds where to send for `address`, and from where. Gives the socket a port. */
int inet_route(struct inet_socket *self, const struct address *address, struct endpoint *from,
               struct endpoint *to);
/* The TCP listener or UDP socket that takes what goes between two endpoints, or NULL. */
struct inet_socket *inet_lookup(const struct protocol *protocol, struct endpoint from,
                                struct endpoint to);

/* tcp.c: the events of a connection, whichever way it goes. */

/* A new connection in the backlog of the socket that listens on this port, or NULL if none does. */
struct tcp_socket *tcp_take_call(struct endpoint from, u16 port);
void tcp_on_connected(struct tcp_socket *self);
void tcp_on_fin(struct tcp_socket *self);
void tcp_on_reset(struct tcp_socket *self);
/* How many bytes make it readable. */
size_t tcp_low_water(const struct socket *socket);
bool tcp_is_writable(const struct tcp_socket *self);
void tcp_free(struct tcp_socket *self);

/* udp.c */

/* Takes the packet. False if no socket is there. */
bool udp_deliver(struct endpoint from, struct endpoint to, struct packet *packet);
