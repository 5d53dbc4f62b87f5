/* UDP sockets. Beyond the loopback they reach only the name server. */
#include "guest/lib/string.h"
#include "guest/net/link.h"

#define PAYLOAD_MAX  65507
#define PAYLOAD_MAX6 65527

/* struct in6_pktinfo, whose header brings in too much else. */
struct packet_info6 {
    struct in6_addr address;
    int index;
};

bool udp_deliver(struct endpoint from, struct endpoint to, struct packet *packet)
{
    struct inet_socket *receiver = inet_lookup(&udp_protocol, from, to);
    struct socket *socket = receiver ? &receiver->socket : NULL;
    if (socket && socket->queued < (size_t)socket_option(socket, OPTION_RECEIVE_BUFFER)) {
        endpoint_to_address(socket->family, from, &packet->source);
        packet->destination = to.address;
        socket_deliver(socket, packet);
    } else {
        packet_free(packet);
    }
    return receiver;
}

static int udp_connect(struct socket *socket, const struct address *address, u64 deadline)
{
    (void)deadline;
    struct inet_socket *self = inet_of(socket);
    if (address->family == AF_UNSPEC) {
        socket->state = SOCKET_IDLE;
        self->local.address = self->bound_address;
        return 0;
    }
    struct endpoint from, to;
    int error = inet_route(self, address, &from, &to);
    if (error)
        return error;
    self->local = from;
    self->remote = to;
    socket->state = SOCKET_CONNECTED;
    return 0;
}

/* Sets the packet's hop limit and traffic class, from the socket and the ancillary data. */
static int read_control(const struct socket *socket, const struct message *message, bool ipv4,
                        struct packet *packet)
{
    packet->hop_limit = socket_option(socket, ipv4 ? OPTION_TTL : OPTION_HOP_LIMIT);
    packet->traffic_class = socket_option(socket, ipv4 ? OPTION_TOS : OPTION_TRAFFIC_CLASS);
    for (const struct cmsghdr *header = NULL; (header = control_next(message, header));) {
        if (header->level != (ipv4 ? IPPROTO_IP : IPPROTO_IPV6) ||
            header->type == (ipv4 ? IP_PKTINFO : IPV6_PKTINFO))
            continue;
        bool hops = header->type == (ipv4 ? IP_TTL : IPV6_HOPLIMIT);
        size_t size = header->size - sizeof *header;
        if ((!hops && header->type != (ipv4 ? IP_TOS : IPV6_TCLASS)) ||
            (size != sizeof(int) && (size != 1 || !ipv4 || hops)))
            return -EINVAL;
        int value = 0;
        memcpy(&value, header->data, size);
        if (value < -1 || value > (int)UINT8_MAX)
            return -EINVAL;
        if (value >= 0)
            *(hops ? &packet->hop_limit : &packet->traffic_class) = value;
    }
    return 0;
}

/* Takes the packet. */
static int transmit(struct socket *socket, struct endpoint from, struct endpoint to,
                    struct packet *packet)
{
    if (!address_is_local(to.address)) {
        if (to.port == NET_DNS_PORT)
            link_send_datagram(from.port, to, &packet->data);
        packet_free(packet);
        return to.port == NET_DNS_PORT ? 0 : -ENETUNREACH;
    }
    bool ipv4 = address_is_ipv4(to.address);
    bool told = socket_option(socket, ipv4 ? OPTION_RECEIVE_ERRORS : OPTION_RECEIVE_ERRORS6) ||
                (socket->state == SOCKET_CONNECTED && endpoint_equals(to, inet_of(socket)->remote));
    if (!udp_deliver(from, to, packet) && told) {
        socket->error = -ECONNREFUSED;
        wake_all(&socket->queue, POLLERR);
    }
    return 0;
}

static long udp_send(struct socket *socket, struct message *message)
{
    struct inet_socket *self = inet_of(socket);
    struct endpoint from = self->local, to = self->remote;
    size_t size = message->data.left;
    int error = socket->state == SOCKET_CONNECTED ? 0 : -EDESTADDRREQ;
    if (message->address.size)
        error = inet_route(self, &message->address, &from, &to) ?: to.port ? 0 : -EINVAL;
    if (message->flags & (MSG_OOB | MSG_MORE))
        return -EOPNOTSUPP;
    if (error)
        return error;
    bool ipv4 = address_is_ipv4(to.address);
    if (size > (ipv4 ? PAYLOAD_MAX : PAYLOAD_MAX6))
        return -EMSGSIZE;
    if (socket->error || socket->write_shut)
        return socket_take_error(socket) ?: -EPIPE;

    struct packet *packet = packet_create();
    error =
        read_control(socket, message, ipv4, packet) ?: packet_fill(packet, &message->data, size);
    if (error) {
        packet_free(packet);
        return error;
    }
    return transmit(socket, from, to, packet) ?: (long)size;
}

static void udp_annotate(struct socket *socket, struct packet *packet, struct message *message)
{
    bool ipv4 = address_is_ipv4(packet->destination);
    bool linked = ipv4 && address_to_ipv4(packet->destination) == NET_GUEST_ADDRESS;
    struct packet_info6 info6 = {packet->destination, linked ? LINK_INDEX : LOOPBACK_INDEX};
    struct in_addr address = {packet->destination.s6_addr32[3]};
    struct in_pktinfo info = {info6.index, address, address};

    if (socket_option(socket, OPTION_RECEIVE_INFO6))
        control_put(message, IPPROTO_IPV6, IPV6_PKTINFO, &info6, sizeof info6);
    if (!ipv4 && socket_option(socket, OPTION_RECEIVE_HOP_LIMIT))
        control_put(message, IPPROTO_IPV6, IPV6_HOPLIMIT, &packet->hop_limit, sizeof(int));
    if (!ipv4 && socket_option(socket, OPTION_RECEIVE_TRAFFIC_CLASS))
        control_put(message, IPPROTO_IPV6, IPV6_TCLASS, &packet->traffic_class, sizeof(int));
    if (ipv4 && socket_option(socket, OPTION_RECEIVE_INFO))
        control_put(message, IPPROTO_IP, IP_PKTINFO, &info, sizeof info);
    if (ipv4 && socket_option(socket, OPTION_RECEIVE_TTL))
        control_put(message, IPPROTO_IP, IP_TTL, &packet->hop_limit, sizeof(int));
    if (ipv4 && socket_option(socket, OPTION_RECEIVE_TOS))
        control_put(message, IPPROTO_IP, IP_TOS, &packet->traffic_class, 1);
}

/* Even without a connection this takes effect, and programs use it to wake a reader. */
static int udp_shutdown(struct socket *socket, bool reading, bool writing)
{
    socket->read_shut |= reading;
    socket->write_shut |= writing;
    return socket->state == SOCKET_CONNECTED ? 0 : -ENOTCONN;
}

static unsigned udp_poll(struct socket *socket)
{
    (void)socket;
    return POLL_WRITABLE | POLLWRBAND;
}

static void udp_close(struct socket *socket)
{
    inet_release_port(inet_of(socket));
    socket_free(socket);
}

const struct protocol udp_protocol = {
    .size = sizeof(struct inet_socket),
    .init = inet_init,
    .bind = inet_bind,
    .connect = udp_connect,
    .name = inet_name,
    .send = udp_send,
    .receive = datagram_receive,
    .annotate = udp_annotate,
    .shutdown = udp_shutdown,
    .poll = udp_poll,
    .close = udp_close,
};
