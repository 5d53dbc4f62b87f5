/* The link to the gateway, as guest/abi/net.h describes it. Nothing here sleeps. */
#pragma once

#include "guest/net/inet.h"

/* link.c: the device, Ethernet and IP. */

bool link_exists(void);
/* Starts an IP packet, and gives the place for its `size` bytes; or NULL, if there is no room. */
void *link_reserve(u8 protocol, struct in6_addr to, size_t size);
/* Queues that packet, once it is filled: the device may take it at any moment from now. */
void link_commit(void);
/* Sends what is queued or due, and takes in what has arrived. May free any orphaned socket. */
void link_run(void);
/* A socket listens: from now on the link is kept running, through restores too. */
void link_expect_calls(void);
/* Consumes `data`. Like any datagram it may be dropped, though only when the link is full. */
void link_send_datagram(u16 from_port, struct endpoint to, struct bytes *data);

/* tcp_link.c */

struct tcp_socket *tcp_link_find(u16 local_port, struct endpoint remote);
void tcp_link_connect(struct tcp_socket *self);
size_t tcp_link_send(struct tcp_socket *self, struct iter *in, size_t most);
void tcp_link_made_room(struct tcp_socket *self);
/* The socket's write_shut has been set. */
void tcp_link_finish(struct tcp_socket *self);
/* Resets the connection, and takes the socket off the link. */
void tcp_link_abort(struct tcp_socket *self);
/* Takes over a closed socket, to send the rest and then free it. */
void tcp_link_orphan(struct tcp_socket *self);

/* For link.c. */
void tcp_link_input(struct in6_addr from, const u8 *segment, size_t size);
void tcp_link_output(void);
bool tcp_link_has_unsent(void);
/* Makes a FIN due on each connection. */
void tcp_link_finish_all(void);
/* Tells the sockets, but not the gateway. */
void tcp_link_reset_all(void);
