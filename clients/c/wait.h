/* Waiting for descriptors. Deadlines are nanoseconds on the monotonic clock, or CORDON_FOREVER. */
#pragma once

#include <poll.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

/* `timeout` is in milliseconds, and negative for none. */
int64_t cordon_deadline(int timeout);

/* These go on through signals, and return 0, -ETIMEDOUT or another negated errno. */
int cordon_poll(struct pollfd *fds, size_t count, int64_t deadline);
int cordon_await(int fd, short events, int64_t deadline);

#pragma GCC visibility pop
