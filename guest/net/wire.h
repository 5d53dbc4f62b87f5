/* What only the guest needs of the link in guest/abi/net.h. The host takes its headers from libc.
 */
#pragma once

#include <stdint.h>

#include "guest/abi/net.h"

#define NET_PREFIX_LENGTH 24
#define NET_NAME_SERVER   "198.18.0.1" /* NET_GATEWAY_ADDRESS */

/* The headers, in network order. Options, if there are any, follow each. */

struct __attribute__((packed)) net_ethernet {
    uint8_t destination[6], source[6];
    uint16_t type;
};

#define NET_IP_PLAIN 0x45 /* version 4, five words */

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
