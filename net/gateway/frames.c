/* Frames to and from the monitor: Ethernet and IPv4. Whatever is malformed is dropped. */
#include <linux/if_ether.h>
#include <netinet/ip.h>

#include "net/gateway/link.h"
#include "net/service.h"

#define FRAMES_PER_TURN 64

void link_send(struct link *link, uint8_t protocol, uint32_t source, struct piece header,
               struct piece payload)
{
    struct ethhdr ethernet = {NET_GUEST_MAC, NET_GATEWAY_MAC, htons(ETH_P_IP)};
    struct iphdr ip = {
        .version = IPVERSION,
        .ihl = sizeof ip / 4,
        .tot_len = htons((uint16_t)(sizeof ip + header.size + payload.size)),
        .ttl = IPDEFTTL,
        .protocol = protocol,
        .saddr = htonl(source),
        .daddr = htonl(NET_GUEST_ADDRESS),
    };
    struct iovec parts[] = {{&ethernet, sizeof ethernet},
                            {&ip, sizeof ip},
                            {(void *)header.data, header.size},
                            {(void *)payload.data, payload.size}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = ARRAY_COUNT(parts)};
    /* If the monitor has gone, nobody misses the frame, and its own last ones are still read. */
    if (sendmsg(link->fd, &message, MSG_NOSIGNAL) < 0 && errno != EPIPE && errno != ECONNRESET)
        service_fail("cannot send a frame to the monitor");
}

static void receive_frame(struct link *link, struct piece frame)
{
    struct ethhdr ethernet;
    struct iphdr ip;
    if (!piece_read(&frame, &ethernet, sizeof ethernet) || ethernet.h_proto != htons(ETH_P_IP))
        return;
    struct piece whole = frame;
    if (!piece_read(&frame, &ip, sizeof ip) || ip.version != IPVERSION ||
        ntohs(ip.frag_off) & (IP_MF | IP_OFFMASK) || ip.saddr != htonl(NET_GUEST_ADDRESS))
        return;
    struct piece payload = piece_take(&whole, ntohs(ip.tot_len));
    size_t header_size = 4UL * ip.ihl;
    if (payload.size != ntohs(ip.tot_len) || header_size < sizeof ip ||
        !piece_read(&payload, NULL, header_size))
        return;
    if (ip.protocol == IPPROTO_TCP) {
        tcp_receive(link, ntohl(ip.daddr), payload);
    } else if (ip.protocol == IPPROTO_UDP) {
        dns_receive(link, ntohl(ip.daddr), payload);
    } else if (ip.protocol == NET_PROTOCOL_RESTART && payload.size >= sizeof(uint64_t)) {
        tcp_wake_all(link, true);
        struct piece number = piece_take(&payload, sizeof(uint64_t));
        link_send(link, NET_PROTOCOL_RESTART, NET_GATEWAY_ADDRESS, number, (struct piece){0});
    }
}

bool link_process(struct link *link)
{
    for (unsigned i = 0; i < FRAMES_PER_TURN && !link->ended; i++) {
        ssize_t size = recv(link->fd, link->frame, sizeof link->frame, MSG_DONTWAIT);
        if (size > 0)
            receive_frame(link, (struct piece){link->frame, (size_t)size});
        else if (size == 0 ? i > 0 : errno == EAGAIN)
            break; /* what came just before the end gets its turn first */
        else if (size < 0 && errno != ECONNRESET)
            service_fail("cannot read a frame from the monitor");
        link->ended = size == 0;
    }
    return !link->ended;
}
