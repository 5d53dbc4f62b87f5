/* What every kind of file that can block has in common. */
#pragma once

#include "guest/fs/file.h"
#include "guest/mm/user.h"

#define POLL_READABLE (POLLIN | POLLRDNORM)
#define POLL_WRITABLE (POLLOUT | POLLWRNORM)

/* file_poll, for a caller who is about to wait for `events`; gives only those. */
unsigned file_ready(struct file *file, unsigned events);

/* Sleeps until the file may have changed: 0, -EAGAIN or -ERESTARTSYS. */
static inline int file_wait(struct file *file)
{
    return file->flags & O_NONBLOCK ? -EAGAIN : wait_on(file->queue, NEVER);
}

/* A transfer that has moved something reports that, and not what stopped it. */
static inline long count_or_error(size_t count, long error)
{
    return count ? (long)count : error;
}

static inline int int_to_user(uaddr address, long value)
{
    int narrow = (int)value;
    return copy_to_user(address, &narrow, sizeof narrow);
}

/* Like fd_get, for one kind of file: 0, -EBADF, or `mismatch` if it is of another kind. */
static inline int fd_get_kind(int fd, const struct file_ops *ops, int mismatch, struct file **file)
{
    *file = fd_get(fd);
    if (!*file)
        return -EBADF;
    if ((*file)->ops == ops)
        return 0;
    file_put(*file);
    return mismatch;
}

/* Installs both files and writes their descriptors to `fds`, or puts both. */
int fd_install_pair(struct file *first, struct file *second, bool close_on_exec, uaddr fds);

/* Installs a nameless file that can be polled. `flags` may hold O_NONBLOCK and O_CLOEXEC. */
int fd_install_event(const struct file_ops *ops, void *private, struct wait_queue *queue,
                     unsigned flags, const char *kind);
