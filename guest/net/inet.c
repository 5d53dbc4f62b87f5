/* What TCP and UDP share: addresses, routes and the table of ports. */
#include "guest/net/inet.h"

#include "guest/kernel/random.h"
#include "guest/lib/string.h"
#include "guest/net/link.h"

#define EPHEMERAL_FIRST  32768
#define EPHEMERAL_COUNT  28232
#define PORT_BUCKETS     64
#define SOCKADDR_IN6_MIN offsetof(struct sockaddr_in6, sin6_scope_id)

static const struct in6_addr any6, loopback6 = {.s6_addr[15] = 1};

static struct list ports[PORT_BUCKETS];

struct in6_addr address_of_ipv4(u32 ipv4)
{
    return (struct in6_addr){.s6_addr32 = {0, 0, swap32(0xffff), swap32(ipv4)}};
}

u32 address_to_ipv4(struct in6_addr address)
{
    return swap32(address.s6_addr32[3]);
}

static bool address_equals(struct in6_addr a, struct in6_addr b)
{
    return memcmp(&a, &b, sizeof a) == 0;
}

bool address_is_ipv4(struct in6_addr address)
{
    return address_equals(address, address_of_ipv4(address_to_ipv4(address)));
}

static bool address_is_any(struct in6_addr address)
{
    return address_equals(address, any6) || address_equals(address, address_of_ipv4(INADDR_ANY));
}

static bool address_is_loopback(struct in6_addr address)
{
    return address_is_ipv4(address) ? address_to_ipv4(address) >> 24 == IN_LOOPBACKNET
                                    : address_equals(address, loopback6);
}

bool address_is_local(struct in6_addr address)
{
    return address_is_loopback(address) ||
           (address_equals(address, address_of_ipv4(NET_GUEST_ADDRESS)) && link_exists());
}

bool endpoint_equals(struct endpoint a, struct endpoint b)
{
    return a.port == b.port && address_equals(a.address, b.address);
}

void endpoint_to_address(int family, struct endpoint endpoint, struct address *address)
{
    *address = (struct address){.family = (u16)family};
    if (family == AF_INET) {
        address->size = sizeof address->in;
        address->in.sin_port = swap16(endpoint.port);
        address->in.sin_addr.s_addr = endpoint.address.s6_addr32[3];
    } else {
        address->size = sizeof address->in6;
        address->in6.sin6_port = swap16(endpoint.port);
        address->in6.sin6_addr = endpoint.address;
    }
}

static int endpoint_from_address(int family, const struct address *address, struct endpoint *out)
{
    if (address->size < (family == AF_INET ? sizeof address->in : SOCKADDR_IN6_MIN))
        return -EINVAL;
    if (address->family != family)
        return -EAFNOSUPPORT;
    out->port = swap16(address->in.sin_port);
    out->address = family == AF_INET ? address_of_ipv4(swap32(address->in.sin_addr.s_addr))
                                     : address->in6.sin6_addr;
    return 0;
}

void inet_init(struct socket *socket)
{
    struct inet_socket *self = inet_of(socket);
    if (socket->family == AF_INET)
        self->local.address = self->bound_address = address_of_ipv4(INADDR_ANY);
}

void inet_name(const struct socket *socket, bool peer, struct address *address)
{
    const struct inet_socket *self = inet_of(socket);
    endpoint_to_address(socket->family, peer ? self->remote : self->local, address);
}

/* Whether the socket's own address, which may be a wildcard, includes `address`. */
static bool covers(const struct inet_socket *self, struct in6_addr address)
{
    if (address_equals(self->local.address, any6))
        return !address_is_ipv4(address) || !socket_option(&self->socket, OPTION_V6_ONLY);
    if (address_is_any(self->local.address))
        return address_is_ipv4(address);
    return address_equals(self->local.address, address);
}

static bool both_set(const struct inet_socket *a, const struct inet_socket *b, enum option option)
{
    return socket_option(&a->socket, option) && socket_option(&b->socket, option);
}

static struct list *bucket(u16 port)
{
    return &ports[port % PORT_BUCKETS];
}

static bool shares_port(const struct inet_socket *self, const struct protocol *protocol, u16 port)
{
    return self->local.port == port && self->socket.protocol == protocol;
}

bool inet_port_is_taken(const struct inet_socket *self)
{
    list_for_each (other, bucket(self->local.port), struct inet_socket, in_port) {
        if (other == self || !shares_port(other, self->socket.protocol, self->local.port) ||
            both_set(self, other, OPTION_REUSE_PORT) ||
            (both_set(self, other, OPTION_REUSE_ADDRESS) &&
             other->socket.state != SOCKET_LISTENING))
            continue;
        if (covers(self, other->local.address) || covers(other, self->local.address))
            return true;
    }
    return false;
}

void inet_claim_port(struct inet_socket *self)
{
    list_append(bucket(self->local.port), &self->in_port);
}

void inet_release_port(struct inet_socket *self)
{
    if (self->local.port)
        list_remove(bucket(self->local.port), &self->in_port);
    self->local.port = 0;
}

static bool port_is_unused(const struct protocol *protocol, u16 port)
{
    list_for_each (other, bucket(port), struct inet_socket, in_port) {
        if (shares_port(other, protocol, port))
            return false;
    }
    return true;
}

int inet_ensure_port(struct inet_socket *self)
{
    /* Ports are taken in turn, so that one is not used again while the gateway still knows it. */
    static u32 turn;
    if (!turn)
        random_bytes(&turn, sizeof(u16));
    for (unsigned tries = 0; !self->local.port; tries++) {
        if (tries == EPHEMERAL_COUNT)
            return -EADDRINUSE;
        u16 port = (u16)(EPHEMERAL_FIRST + ++turn % EPHEMERAL_COUNT);
        if (port_is_unused(self->socket.protocol, port)) {
            self->local.port = port;
            inet_claim_port(self);
        }
    }
    return 0;
}

int inet_bind(struct socket *socket, const struct address *address)
{
    struct inet_socket *self = inet_of(socket);
    struct endpoint wanted, before = self->local;
    int error = endpoint_from_address(socket->family, address, &wanted);
    if (error)
        return error;
    if (!address_is_any(wanted.address) && !address_is_local(wanted.address))
        return -EADDRNOTAVAIL;
    if (before.port || (address_is_ipv4(wanted.address) && socket_option(socket, OPTION_V6_ONLY)))
        return -EINVAL;
    self->local = wanted;
    error = !wanted.port ? inet_ensure_port(self) : inet_port_is_taken(self) ? -EADDRINUSE : 0;
    if (error) {
        self->local = before;
        return error;
    }
    if (wanted.port)
        inet_claim_port(self);
    self->bound_address = wanted.address;
    return 0;
}

static int choose_source(const struct inet_socket *self, struct in6_addr to, struct in6_addr *from)
{
    bool ipv4 = address_is_ipv4(to);
    *from = self->local.address;
    if (ipv4 && address_to_ipv4(to) == INADDR_BROADCAST)
        return socket_option(&self->socket, OPTION_BROADCAST) || !link_exists() ? -ENETUNREACH
                                                                                : -EACCES;
    if ((ipv4 && socket_option(&self->socket, OPTION_V6_ONLY)) ||
        (!address_is_local(to) && (!ipv4 || !link_exists())))
        return -ENETUNREACH;
    if (!address_equals(*from, any6) && address_is_ipv4(*from) != ipv4)
        return ipv4 ? -ENETUNREACH : -EAFNOSUPPORT;
    if (!address_is_any(*from))
        return address_is_loopback(*from) && !address_is_local(to) ? -EINVAL : 0;
    *from = ipv4 ? address_of_ipv4(address_is_loopback(to) ? INADDR_LOOPBACK : NET_GUEST_ADDRESS)
                 : loopback6;
    return 0;
}

int inet_route(struct inet_socket *self, const struct address *address, struct endpoint *from,
               struct endpoint *to)
{
    /* An IPv6 datagram socket also takes IPv4's form of address. */
    bool either = self->socket.type == SOCK_DGRAM && address->family == AF_INET;
    int error = endpoint_from_address(either ? AF_INET : self->socket.family, address, to);
    if (error)
        return error;
    if (address_is_any(to->address))
        to->address = address_is_ipv4(to->address) ? address_of_ipv4(INADDR_LOOPBACK) : loopback6;
    if ((error = choose_source(self, to->address, &from->address)))
        return error;
    if (inet_ensure_port(self))
        return -EADDRNOTAVAIL;
    from->port = self->local.port;
    return 0;
}

/* 0 if the socket does not take it; the more exact its claim, the higher. */
static unsigned match(const struct inet_socket *self, struct endpoint from, struct endpoint to)
{
    const struct socket *socket = &self->socket;
    bool connected = socket->state == SOCKET_CONNECTED;
    if (socket->type == SOCK_STREAM ? socket->state != SOCKET_LISTENING
                                    : connected && !endpoint_equals(self->remote, from))
        return 0;
    if (!covers(self, to.address))
        return 0;
    unsigned exact = !address_is_any(self->local.address);
    return 1U + (socket->family == AF_INET ? 1U : 0) + 2 * exact + (connected ? 4U : 0);
}

struct inet_socket *inet_lookup(const struct protocol *protocol, struct endpoint from,
                                struct endpoint to)
{
    struct inet_socket *best = NULL;
    unsigned best_score = 0, ties = 0;
    list_for_each (other, bucket(to.port), struct inet_socket, in_port) {
        unsigned score = shares_port(other, protocol, to.port) ? match(other, from, to) : 0;
        if (!score || score < best_score)
            continue;
        /* Sockets with SO_REUSEPORT share the senders between them. Otherwise the latest wins. */
        ties =
            score == best_score && socket_option(&other->socket, OPTION_REUSE_PORT) ? ties + 1 : 1;
        if (from.port % ties == 0)
            best = other;
        best_score = score;
    }
    return best;
}
