#include "guest/ipc/stream.h"
#include "guest/kernel/syscall.h"
#include "guest/mm/heap.h"

#define EFD_SEMAPHORE 1U
#define COUNT_MAX     (UINT64_MAX - 1)

struct eventfd {
    u64 count;
    bool semaphore;
    struct wait_queue queue;
};

static long eventfd_read(struct file *file, struct iter *out, u64 *position)
{
    (void)position;
    struct eventfd *event = file->private;
    if (out->left < sizeof(u64))
        return -EINVAL;
    while (!event->count) {
        int error = file_wait(file);
        if (error)
            return error;
    }
    u64 value = event->semaphore ? 1 : event->count;
    event->count -= value;
    wake_all(&event->queue, POLLOUT);
    return iter_put(out, &value, sizeof value) == sizeof value ? (long)sizeof value : -EFAULT;
}

static long eventfd_write(struct file *file, struct iter *in, u64 *position)
{
    (void)position;
    struct eventfd *event = file->private;
    u64 value;
    if (in->left < sizeof value)
        return -EINVAL;
    if (iter_take(in, &value, sizeof value) != sizeof value)
        return -EFAULT;
    if (value > COUNT_MAX)
        return -EINVAL;
    while (value > COUNT_MAX - event->count) {
        int error = file_wait(file);
        if (error)
            return error;
    }
    event->count += value;
    wake_all(&event->queue, POLLIN);
    return sizeof value;
}

static unsigned eventfd_poll(struct file *file)
{
    const struct eventfd *event = file->private;
    return (event->count ? POLLIN : 0) | (event->count < COUNT_MAX ? POLLOUT : 0);
}

static void eventfd_release(struct file *file)
{
    kfree(file->private);
}

static const struct file_ops eventfd_ops = {
    .read = eventfd_read,
    .write = eventfd_write,
    .poll = eventfd_poll,
    .release = eventfd_release,
};

SYSCALL(eventfd2, unsigned count, unsigned flags)
{
    if (flags & ~(O_CLOEXEC | O_NONBLOCK | EFD_SEMAPHORE))
        return -EINVAL;
    struct eventfd *event = kalloc(sizeof *event);
    event->count = count;
    event->semaphore = flags & EFD_SEMAPHORE;
    return fd_install_event(&eventfd_ops, event, &event->queue, flags, "[eventfd]");
}

SYSCALL(eventfd, unsigned count)
{
    return sys_eventfd2(count, 0);
}
