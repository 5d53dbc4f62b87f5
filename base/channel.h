/*
 * Typed messages, with descriptors, between cordon's processes. A channel is one end of a
 * SOCK_SEQPACKET pair, so a message arrives whole or not at all. The only system calls made on it
 * are sendmsg and recvmsg. A receiver trusts nothing: it states how many bytes and descriptors it
 * takes, and a message with more is an error.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/macros.h"

#define CHANNEL_SIZE_MAX (128 * KIB) /* fits the kernel's default socket buffer */
#define CHANNEL_FDS_MAX  128

struct message {
    uint32_t type;
    void *data;
    size_t size;
    int *fds;
    size_t fd_count;
};

/* Both ends block, and are closed on exec. */
bool channel_pair(int ends[2]);

/*
 * Each leaves the cause of a failure in errno: EPIPE (and no SIGPIPE) if the peer has gone, EAGAIN
 * if the channel is non-blocking and full. The sender's descriptors stay open.
 */
bool channel_send(int channel, uint32_t type, const void *data, size_t size);
bool channel_send_message(int channel, const struct message *message);

/*
 * On entry `size` and `fd_count` are the room at `data` and `fds`; on success, what arrived. On
 * failure no descriptor is left open, and errno is EPIPE if the peer has gone, EAGAIN if the
 * channel is non-blocking and empty, or EBADMSG if the message did not fit.
 */
bool channel_receive(int channel, struct message *message);
