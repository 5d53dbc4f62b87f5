/*
 * The link between a guest and its gateway: Ethernet frames on the virtio-net device.
 *
 * The link joins two fixed parties and neither loses, damages nor reorders a frame. So there is no
 * ARP, no fragment, no retransmission and no timer. It carries IPv4 only. The gateway answers for
 * every address.
 *
 * The gateway verifies no checksum, and a guest may leave them all 0. Once a guest has sent a
 * packet whose IP header has one, the gateway fills in those of IP and TCP. UDP's stays 0, which is
 * none.
 *
 * UDP reaches only the name server, on port 53 of any address. It answers A queries for granted
 * names, each with an address of its own from NET_NAMES_BASE on; other types have no records, and
 * other names do not exist. Any other datagram is dropped.
 *
 * TCP connections are opened by the guest, or under a `listen` grant by the gateway, from
 * NET_GATEWAY_ADDRESS. A handshake is a SYN and its answer, and needs no third segment. A guest
 * that has no listener for a SYN answers with a reset.
 *
 * TCP's options are ignored: both ends use NET_TCP_MSS, and
 * scale every window, a SYN's too, by NET_WINDOW_SHIFT. A segment that is out of sequence, or goes
 * past the window, resets its connection. Acknowledgements serve only to move the window, so a
 * receiver sends one when its window has opened by a useful amount, and a sender never probes.
 * A FIN needs no room in the window and no acknowledgement. An end forgets a connection once it has
 * sent or received a reset, or both sent and received a FIN.
 *
 * A guest that is restored from a checkpoint disagrees with the gateway about what is open. So its
 * first packet, and the first after each restore, is of NET_PROTOCOL_RESTART and holds a random
 * 64-bit number. The gateway takes every connection as reset and sends the number back. The guest
 * drops all that arrives before that, so only then does the gateway send, or send again, the SYNs
 * that have had no answer. A guest that listens must therefore speak first.
 */
#pragma once

/* Locally administered. */
#define NET_GUEST_MAC   "\x02\x00\x00\x00\x00\x02"
#define NET_GATEWAY_MAC "\x02\x00\x00\x00\x00\x01"

/* In host order. 198.18.0.0/15 is set aside for test networks (RFC 2544), so no server has it. */
#define NET_GATEWAY_ADDRESS 0xc6120001 /* 198.18.0.1, also the name server */
#define NET_GUEST_ADDRESS   0xc6120002 /* 198.18.0.2 */
#define NET_NAMES_BASE      0xc6130001 /* 198.19.0.1 */
#define NET_NAMES_MAX       4096       /* past this many, a query for another name fails */

#define NET_DNS_PORT 53

#define NET_PROTOCOL_RESTART 253 /* an IP protocol number for private use (RFC 3692) */

#define NET_MTU          65535
#define NET_FRAME_MAX    (14 + NET_MTU)
#define NET_TCP_MSS      (NET_MTU - 40)
#define NET_WINDOW_SHIFT 7
