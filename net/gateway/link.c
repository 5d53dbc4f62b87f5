/* Ethernet and IPv4, both ways. A frame of the guest's that is malformed is dropped. */
#include "net/gateway/link.h"

#include <linux/if_ether.h>
#include <netinet/ip.h>

#include "net/gateway/dns.h"
#include "net/gateway/tcp.h"
#include "net/service.h"

#define FRAMES_PER_TURN 64

/* Of big-endian 16-bit words. */
static uint64_t sum_of(struct piece bytes)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < bytes.size; i++)
        sum += (uint64_t)(uint8_t)bytes.data[i] << (i % 2 ? 0 : 8);
    return sum;
}

uint16_t link_checksum(const struct link *link, uint64_t pseudo_header, struct piece header,
                       struct piece payload)
{
    if (!link->uses_checksums)
        return 0;

    /* RFC 1071: a ones' complement sum is the plain sum's remainder by 65,535. */
    uint64_t sum = pseudo_header + sum_of(header) + sum_of(payload);
    return htons((uint16_t)(UINT16_MAX - sum % UINT16_MAX));
}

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
    ip.check = link_checksum(link, 0, (struct piece){(char *)&ip, sizeof ip}, (struct piece){0});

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

/* Takes the headers off a frame, and leaves the packet's payload. False if it is to be dropped. */
static bool read_headers(struct piece *frame, struct iphdr *ip)
{
    struct ethhdr ethernet;
    if (!piece_read(frame, &ethernet, sizeof ethernet))
        return false;
    if (ethernet.h_proto != htons(ETH_P_IP))
        return false;

    if (!piece_read(frame, ip, sizeof *ip))
        return false;
    if (ip->version != IPVERSION || ip->saddr != htonl(NET_GUEST_ADDRESS))
        return false;
    if (ntohs(ip->frag_off) & (IP_MF | IP_OFFMASK))
        return false;

    /* RFC 791 §3.1: the header's length counts its options, and the packet's counts the header. */
    size_t header_size = 4UL * ip->ihl;
    size_t packet_size = ntohs(ip->tot_len);
    if (header_size < sizeof *ip || packet_size < header_size)
        return false;
    if (!piece_read(frame, NULL, header_size - sizeof *ip))
        return false;
    if (frame->size < packet_size - header_size)
        return false;

    frame->size = packet_size - header_size;
    return true;
}

/* The guest has booted or been restored, and knows of no connection. */
static void receive_restart(struct link *link, struct piece payload)
{
    struct piece number = piece_take(&payload, sizeof(uint64_t));
    if (number.size != sizeof(uint64_t))
        return;

    link->started = true;
    link_send(link, NET_PROTOCOL_RESTART, NET_GATEWAY_ADDRESS, number, (struct piece){0});
    tcp_reset_all(link);
}

static void receive_frame(struct link *link, struct piece frame)
{
    struct iphdr ip;
    if (!read_headers(&frame, &ip))
        return;
    if (ip.check)
        link->uses_checksums = true;

    if (ip.protocol == IPPROTO_TCP)
        tcp_receive(link, ntohl(ip.daddr), frame);
    else if (ip.protocol == IPPROTO_UDP)
        dns_receive(link, ntohl(ip.daddr), frame);
    else if (ip.protocol == NET_PROTOCOL_RESTART)
        receive_restart(link, frame);
}

bool receive_frames(struct link *link)
{
    for (unsigned count = 0; count < FRAMES_PER_TURN && !link->ended; count++) {
        ssize_t size = recv(link->fd, link->frame, sizeof link->frame, MSG_DONTWAIT);

        if (size > 0) {
            receive_frame(link, (struct piece){link->frame, (size_t)size});
        } else if (size == 0) {
            /* What came just before the end gets its turn first. */
            link->ended = count == 0;
            break;
        } else if (errno == EAGAIN) {
            break;
        } else if (errno != ECONNRESET) {
            /* ECONNRESET only says that the monitor left frames of ours unread. */
            service_fail("cannot read a frame from the monitor");
        }
    }
    return !link->ended;
}
