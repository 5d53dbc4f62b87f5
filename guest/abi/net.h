/*
 * The link between a guest and its gateway: Ethernet frames on the virtio-net device.
 *
 * The link joins two fixed parties and neither loses, damages nor reorders a frame. So there is no
 * ARP, no checksum (the fields are ignored), no fragment, no retransmission and no timer. It
 * carries IPv4 only. The gateway answers for every address.
 *
 * UDP reaches only the name server, on port 53 of any address. It answers A queries for granted
 * names, each with an address of its own from NET_NAMES_BASE on; other types have no records, and
 * other names do not exist. Any other datagram is dropped.
 *
 * TCP connections are opened by the guest. Options are ignored: both ends use NET_TCP_MSS, and
 * scale every window, a SYN's too, by NET_WINDOW_SHIFT. A segment that is out of sequence, or goes
 * past the window, resets its connection. Acknowledgements serve only to move the window, so a
 * receiver sends one when its window has opened by a useful amount, and a sender never probes.
 * A FIN needs no room in the window and no acknowledgement. An end forgets a connection once it has
 * sent or received a reset, or both sent and received a FIN.
 *
 * A guest that is restored from a checkpoint disagrees with the gateway about what is open. So its
 * first packet, and the first after each restore, is of NET_PROTOCOL_RESTART and holds a random
 * 64-bit number. The gateway takes every connection as reset and sends the number back. The guest
 * drops all that arrives before that.
 */
#pragma once

#include <stdint.h>

/* Locally administered. */
#define NET_GUEST_MAC   "\x02\x00\x00\x00\x00\x02"
#define NET_GATEWAY_MAC "\x02\x00\x00\x00\x00\x01"

/* In host order. 198.18.0.0/15 is set aside for test networks (RFC 2544), so no server has it. */
#define NET_GATEWAY_ADDRESS 0xc6120001 /* 198.18.0.1, also the name server */
#define NET_GUEST_ADDRESS   0xc6120002 /* 198.18.0.2 */
#define NET_PREFIX_LENGTH   24
#define NET_NAMES_BASE      0xc6130001 /* 198.19.0.1 */
#define NET_NAMES_MAX       4096       /* past this many, a query for another name fails */

#define NET_NAME_SERVER "198.18.0.1"
#define NET_DNS_PORT    53

#define NET_PROTOCOL_RESTART 253 /* an IP protocol number for private use (RFC 3692) */

#define NET_MTU          65535
#define NET_FRAME_MAX    (14 + NET_MTU)
#define NET_TCP_MSS      (NET_MTU - 40)
#define NET_WINDOW_SHIFT 7

/* The headers, in network order. Options, if there are any, follow each. */

struct __attribute__((packed)) net_ethernet {
    uint8_t destination[6], source[6];
    uint16_t type;
};

#define NET_IP_PLAIN         0x45 /* version 4, five words */
#define NET_IP_FRAGMENT_BITS 0x3fff

/* RFC 791 */
struct __attribute__((packed)) net_ip {
    uint8_t version_and_words, service;
    uint16_t size, id, fragment;
    uint8_t ttl, protocol;
    uint16_t checksum;
    uint32_t source, destination;
};

/* RFC 768 */
struct __attribute__((packed)) net_udp {
    uint16_t source, destination, size, checksum;
};

#define NET_TCP_PLAIN 0x50 /* five words */
#define NET_TCP_FIN   0x01
#define NET_TCP_SYN   0x02
#define NET_TCP_RST   0x04
#define NET_TCP_ACK   0x10

/* RFC 9293 */
struct __attribute__((packed)) net_tcp {
    uint16_t source, destination;
    uint32_t sequence, acknowledged;
    uint8_t words, flags; /* the header's length is in the high half of `words` */
    uint16_t window, checksum, urgent;
};
