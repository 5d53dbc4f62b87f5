/* Frames to and from the monitor: Ethernet and IPv4. Whatever is malformed is dropped. */
#include <arpa/inet.h>
#include <assert.h>
#include <errno.h>
#include <linux/if_ether.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "net/gateway/link/internal.h"

#define FRAMES_PER_TURN 64
#define SOCKET_BUFFER   (2 * MIB)
#define DEFAULT_TTL     64

struct link *link_create(int fd, const struct link_callbacks *callbacks)
{
    struct link *link = xcalloc(1, sizeof *link);
    link->fd = fd;
    link->callbacks = *callbacks;
    /* Only for speed: the host may allow less. */
    setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){SOCKET_BUFFER}, sizeof(int));
    return link;
}

void link_free(struct link *link)
{
    tcp_free_all(link);
    for (size_t i = 0; i < link->name_count; i++)
        free(link->names[i]);
    free(link);
}

bool link_send(struct link *link, uint8_t protocol, uint32_t source, struct packet header,
               struct packet payload)
{
    if (link->full)
        return false;
    struct net_ethernet ethernet = {NET_GUEST_MAC, NET_GATEWAY_MAC, htons(ETH_P_IP)};
    struct net_ip ip = {
        .version_and_words = NET_IP_PLAIN,
        .size = htons((uint16_t)(sizeof ip + header.size + payload.size)),
        .ttl = DEFAULT_TTL,
        .protocol = protocol,
        .source = htonl(source),
        .destination = htonl(NET_GUEST_ADDRESS),
    };
    struct iovec parts[] = {{&ethernet, sizeof ethernet},
                            {&ip, sizeof ip},
                            {(void *)header.bytes, header.size},
                            {(void *)payload.bytes, payload.size}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = ARRAY_COUNT(parts)};
    /* If the monitor has gone, nobody misses the frame, and its own last ones are still read. */
    if (sendmsg(link->fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0 || errno == EPIPE ||
        errno == ECONNRESET)
        return true;
    link->send_error = errno == EAGAIN ? 0 : errno;
    link->full = true;
    return false;
}

static void send_reply(struct link *link)
{
    struct packet reply = {link->reply.bytes, link->reply.size};
    if (reply.size &&
        link_send(link, link->reply.protocol, link->reply.source, reply, (struct packet){0}))
        link->reply.size = 0;
}

void link_reply(struct link *link, uint8_t protocol, uint32_t source, const void *bytes,
                size_t size)
{
    assert(!link->reply.size && size <= REPLY_MAX);
    link->reply.protocol = protocol;
    link->reply.source = source;
    link->reply.size = size;
    memcpy(link->reply.bytes, bytes, size);
    /* It must not overtake a connection's last segments, and a full link holds it back too. */
    tcp_send_due(link);
    send_reply(link);
}

short link_poll_events(struct link *link)
{
    tcp_send_due(link);
    return (short)((link->reply.size ? 0 : POLLIN) | (link->full ? POLLOUT : 0));
}

static void restart(struct link *link, struct packet payload)
{
    uint64_t number;
    if (!packet_read(&payload, &number, sizeof number))
        return;
    tcp_reset_all(link);
    link_reply(link, NET_PROTOCOL_RESTART, NET_GATEWAY_ADDRESS, &number, sizeof number);
}

static void receive_frame(struct link *link, struct packet frame)
{
    struct net_ethernet ethernet;
    struct net_ip ip;
    if (!packet_read(&frame, &ethernet, sizeof ethernet) || ethernet.type != htons(ETH_P_IP))
        return;
    struct packet whole = frame, header, payload;
    if (!packet_read(&frame, &ip, sizeof ip) || ip.version_and_words >> 4 != 4 ||
        ntohs(ip.fragment) & NET_IP_FRAGMENT_BITS || ip.source != htonl(NET_GUEST_ADDRESS))
        return;
    if (!packet_split(&whole, ntohs(ip.size), &payload) ||
        !packet_split(&payload, sizeof ip, &header) ||
        !packet_skip_options(&payload, sizeof ip, ip.version_and_words & 0xf))
        return;
    if (ip.protocol == IPPROTO_TCP)
        tcp_receive(link, ntohl(ip.destination), payload);
    else if (ip.protocol == IPPROTO_UDP)
        dns_receive(link, ntohl(ip.destination), payload);
    else if (ip.protocol == NET_PROTOCOL_RESTART)
        restart(link, payload);
}

bool link_process(struct link *link, struct error *error)
{
    error->text[0] = '\0';
    if (link->send_error) {
        errno = link->send_error;
        return fail_errno(error, "cannot send a frame to the monitor");
    }
    if (link->full) {
        link->full = false;
        tcp_send_due(link);
        send_reply(link);
        tcp_wake_writers(link);
    }
    for (unsigned i = 0; i < FRAMES_PER_TURN && !link->reply.size; i++) {
        ssize_t size = recv(link->fd, link->frame, sizeof link->frame, MSG_DONTWAIT);
        if (size > 0)
            receive_frame(link, (struct packet){link->frame, (size_t)size});
        else if (size == 0)
            return i > 0; /* what came just before the end gets its turn first */
        else if (errno != ECONNRESET)
            return errno == EAGAIN || fail_errno(error, "cannot read a frame from the monitor");
    }
    return true;
}
