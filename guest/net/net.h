/* What the rest of the kernel asks of the network. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct file;

void net_init(void);

bool net_is_unix_socket(const struct file *file);
bool net_is_netlink_socket(const struct file *file);
/* Gives a netlink socket a datagram from the kernel. */
void netlink_post(struct file *file, const void *bytes, size_t size);

/* Whether a connection holds data that the host has yet to take. */
bool net_has_unsent(void);

/* Ends every connection in order, and waits until the host has taken all, or stopped taking it. */
void net_drain(void);

/*
 * After a restore, and fresh randomness: resets each connection over the link. The gateway is told
 * when the devices are next serviced or, if the link has not been used yet, when it first is.
 */
void net_reset_connections(void);
