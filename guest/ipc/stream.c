#include "guest/ipc/stream.h"

#include "guest/ipc/console.h"

unsigned file_ready(struct file *file, unsigned events)
{
    if (events & POLL_READABLE && console_is_input(file))
        console_request_input();
    return file_poll(file) & events;
}

int fd_install_pair(struct file *first, struct file *second, bool close_on_exec, uaddr fds)
{
    int pair[2] = {fd_install(first, close_on_exec), fd_install(second, close_on_exec)};
    int error = MIN(pair[0], pair[1]);
    if (error >= 0)
        error = copy_to_user(fds, pair, sizeof pair);
    for (size_t i = 0; error && i < 2; i++) {
        if (pair[i] >= 0)
            fd_close(pair[i]);
    }
    return error;
}

int fd_install_event(const struct file_ops *ops, void *private, struct wait_queue *queue,
                     unsigned flags, const char *kind)
{
    struct file *file = file_create(ops, private, O_RDWR | (flags & O_NONBLOCK), 0600, kind);
    file->queue = queue;
    return fd_install(file, flags & O_CLOEXEC);
}
