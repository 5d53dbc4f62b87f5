#include "net/gateway/link.h"

#include <linux/if_ether.h>
#include <netinet/ip.h>

#include "net/service.h"

void link_send(struct link *link, uint8_t protocol, uint32_t source, struct piece header,
               struct piece payload)
{
    struct ethhdr ethernet = {
        .h_dest = NET_GUEST_MAC,
        .h_source = NET_GATEWAY_MAC,
        .h_proto = htons(ETH_P_IP),
    };
    struct iphdr ip = {
        .version = IPVERSION,
        .ihl = sizeof ip / 4,
        .tot_len = htons((uint16_t)(sizeof ip + header.size + payload.size)),
        .ttl = IPDEFTTL,
        .protocol = protocol,
        .saddr = htonl(source),
        .daddr = htonl(NET_GUEST_ADDRESS),
    };
    struct iovec parts[] = {
        {&ethernet, sizeof ethernet},
        {&ip, sizeof ip},
        {(void *)header.data, header.size},
        {(void *)payload.data, payload.size},
    };
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = ARRAY_COUNT(parts)};

    if (sendmsg(link->fd, &message, MSG_NOSIGNAL) >= 0)
        return;

    /* If the monitor has gone, nobody misses the frame, and its own last ones are still read. */
    if (errno != EPIPE && errno != ECONNRESET)
        service_fail("cannot send a frame to the monitor");
}
