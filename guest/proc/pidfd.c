/* Descriptors that name a process, and become readable when it ends. */
#include "guest/fs/fs.h"
#include "guest/kernel/syscall.h"
#include "guest/proc/lifecycle.h"

static int pid_of(const struct file *file)
{
    return (int)(intptr_t)file->private;
}

static unsigned pidfd_poll(struct file *file)
{
    const struct process *process = process_find(pid_of(file));
    return !process || process->zombie ? POLLIN | POLLRDNORM : 0;
}

static const struct file_ops pidfd_ops = {.poll = pidfd_poll};

int pidfd_create(int pid, unsigned flags)
{
    struct file *file =
        file_create(&pidfd_ops, (void *)(intptr_t)pid, O_RDWR | flags, 0600, "[pidfd]");
    file->queue = &process_ends;
    return fd_install(file, true);
}

int pidfd_pid(int fd, bool *nonblocking)
{
    struct file *file = fd_get(fd);
    if (!file)
        return -EBADF;
    int pid = file->ops == &pidfd_ops ? pid_of(file) : proc_folder_pid(file);
    if (nonblocking)
        *nonblocking = file->flags & O_NONBLOCK;
    file_put(file);
    return pid;
}

SYSCALL(pidfd_open, int pid, unsigned flags)
{
    if (pid <= 0 || flags & ~(unsigned)O_NONBLOCK)
        return -EINVAL;
    return process_find(pid) ? pidfd_create(pid, flags) : -ESRCH;
}
