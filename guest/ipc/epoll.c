/*
 * epoll. A wake-up puts an item on the list of suspects, and a wait polls only those. One that is
 * level-triggered stays a suspect until it is found not to be ready.
 */
#include <linux/eventpoll.h>

#include "guest/ipc/ipc.h"
#include "guest/ipc/stream.h"
#include "guest/kernel/syscall.h"
#include "guest/mm/heap.h"
#include "guest/proc/signal.h"

#define NESTING_MAX  4
#define EVENTS_MAX   (INT32_MAX / sizeof(struct epoll_event))
#define MODE_BITS    (EPOLLWAKEUP | EPOLLONESHOT | EPOLLET | EPOLLEXCLUSIVE)
#define EXCLUSIVE_OK (EPOLLIN | EPOLLOUT | EPOLLERR | EPOLLHUP | (MODE_BITS & ~EPOLLONESHOT))

struct epoll {
    struct list items, suspects;
    size_t suspect_count;
    struct wait_queue queue;
};

struct item {
    struct waiter waiter;
    struct link in_epoll, in_file, in_suspects;
    struct epoll *epoll;
    struct file *file; /* holds no reference; see epoll_forget */
    int fd;
    bool suspected;
    struct epoll_event event;
};

static const struct file_ops epoll_ops;

static void suspect(struct item *item)
{
    if (item->suspected)
        return;
    item->suspected = true;
    item->epoll->suspect_count++;
    list_append(&item->epoll->suspects, &item->in_suspects);
}

static void acquit(struct item *item)
{
    if (!item->suspected)
        return;
    item->suspected = false;
    item->epoll->suspect_count--;
    list_remove(&item->epoll->suspects, &item->in_suspects);
}

static unsigned item_interest(const struct item *item)
{
    return item->event.events & ~MODE_BITS;
}

static void item_wake(struct waiter *waiter, unsigned events)
{
    struct item *item = container_of(waiter, struct item, waiter);
    if (!((events ?: ~0U) & item_interest(item)))
        return;
    suspect(item);
    wake_all(&item->epoll->queue, POLL_READABLE);
}

static bool item_would_wake(const struct waiter *waiter, unsigned events)
{
    const struct item *item = container_of(waiter, struct item, waiter);
    return events & item_interest(item) && wait_queue_has_sleeper(&item->epoll->queue);
}

static void item_set(struct item *item, struct epoll_event event)
{
    item->event = event;
    item->event.events |= EPOLLERR | EPOLLHUP;
    if (file_ready(item->file, item_interest(item)))
        item_wake(&item->waiter, 0);
}

static void item_remove(struct item *item)
{
    acquit(item);
    if (item->file->queue)
        wait_queue_remove(item->file->queue, &item->waiter);
    list_remove(&item->file->watchers, &item->in_file);
    list_remove(&item->epoll->items, &item->in_epoll);
    kfree(item);
}

void epoll_forget(struct file *file)
{
    list_for_each (item, &file->watchers, struct item, in_file)
        item_remove(item);
}

static unsigned epoll_poll(struct file *file)
{
    struct epoll *epoll = file->private;
    struct item *item;
    while ((item = list_first(&epoll->suspects, struct item, in_suspects))) {
        if (file_ready(item->file, item_interest(item)))
            return POLL_READABLE;
        acquit(item);
    }
    return 0;
}

static void epoll_release(struct file *file)
{
    struct epoll *epoll = file->private;
    list_for_each (item, &epoll->items, struct item, in_epoll)
        item_remove(item);
    kfree(epoll);
}

static const struct file_ops epoll_ops = {.poll = epoll_poll, .release = epoll_release};

SYSCALL(epoll_create1, unsigned flags)
{
    if (flags & ~(unsigned)EPOLL_CLOEXEC)
        return -EINVAL;
    struct epoll *epoll = kalloc(sizeof *epoll);
    return fd_install_event(&epoll_ops, epoll, &epoll->queue, flags, "[eventpoll]");
}

SYSCALL(epoll_create, int size)
{
    return size <= 0 ? -EINVAL : sys_epoll_create1(0);
}

/* How many epolls watch this one, each through the last. Their items wait in its queue. */
static unsigned depth_above(const struct epoll *epoll)
{
    unsigned depth = 0;
    list_for_each (waiter, &epoll->queue.waiters, struct waiter, link) {
        if (waiter->wake == item_wake) {
            unsigned above = 1 + depth_above(container_of(waiter, struct item, waiter)->epoll);
            depth = MAX(depth, above);
        }
    }
    return depth;
}

/* Whether watching `file` would close a loop, or make a chain that could overflow the stack. */
static bool nests_badly(const struct epoll *epoll, const struct file *file, unsigned depth)
{
    if (file->ops != &epoll_ops)
        return false;
    const struct epoll *inner = file->private;
    if (inner == epoll || depth >= NESTING_MAX)
        return true;
    list_for_each (item, &inner->items, struct item, in_epoll) {
        if (nests_badly(epoll, item->file, depth + 1))
            return true;
    }
    return false;
}

static int item_add(struct epoll *epoll, struct file *file, int fd, struct epoll_event event)
{
    if (event.events & EPOLLEXCLUSIVE && (file->ops == &epoll_ops || event.events & ~EXCLUSIVE_OK))
        return -EINVAL;
    if (nests_badly(epoll, file, depth_above(epoll)))
        return -ELOOP;
    struct item *item = kalloc(sizeof *item);
    *item = (struct item){.waiter.wake = item_wake, .epoll = epoll, .file = file, .fd = fd};
    if (event.events & EPOLLEXCLUSIVE)
        item->waiter.would_wake = item_would_wake;
    list_append(&epoll->items, &item->in_epoll);
    list_append(&file->watchers, &item->in_file);
    if (file->queue)
        wait_queue_add(file->queue, &item->waiter);
    item_set(item, event);
    return 0;
}

static struct item *item_find(const struct epoll *epoll, const struct file *file, int fd)
{
    list_for_each (item, &file->watchers, struct item, in_file) {
        if (item->epoll == epoll && item->fd == fd)
            return item;
    }
    return NULL;
}

static int control(struct file *own, int operation, struct file *file, int fd,
                   struct epoll_event event)
{
    if (!file->ops->poll)
        return -EPERM;
    if (own == file || own->ops != &epoll_ops)
        return -EINVAL;
    if (operation == EPOLL_CTL_MOD && event.events & EPOLLEXCLUSIVE)
        return -EINVAL;

    struct item *item = item_find(own->private, file, fd);
    if (operation == EPOLL_CTL_ADD)
        return item ? -EEXIST : item_add(own->private, file, fd, event);
    if (operation != EPOLL_CTL_DEL && operation != EPOLL_CTL_MOD)
        return -EINVAL;
    if (!item)
        return -ENOENT;
    if (operation == EPOLL_CTL_DEL)
        item_remove(item);
    else if (item->event.events & EPOLLEXCLUSIVE)
        return -EINVAL;
    else
        item_set(item, event);
    return 0;
}

SYSCALL(epoll_ctl, int epoll_fd, int operation, int fd, uaddr event_address)
{
    struct epoll_event event = {0};
    if (operation != EPOLL_CTL_DEL && copy_from_user(&event, event_address, sizeof event))
        return -EFAULT;
    struct file *own = fd_get(epoll_fd), *file = fd_get(fd);
    int error = own && file ? control(own, operation, file, fd, event) : -EBADF;
    if (own)
        file_put(own);
    if (file)
        file_put(file);
    return error;
}

static long collect(struct epoll *epoll, uaddr events, size_t most)
{
    size_t count = 0;
    for (size_t left = epoll->suspect_count; left && count < most; left--) {
        struct item *item = list_first(&epoll->suspects, struct item, in_suspects);
        struct epoll_event event = {file_ready(item->file, item_interest(item)), item->event.data};
        if (event.events && copy_to_user(events + count * sizeof event, &event, sizeof event))
            return count_or_error(count, -EFAULT);
        acquit(item);
        if (!event.events)
            continue;
        count++;
        if (item->event.events & EPOLLONESHOT)
            item->event.events &= MODE_BITS;
        else if (!(item->event.events & EPOLLET))
            suspect(item);
    }
    return (long)count;
}

static long wait_for_events(int fd, uaddr events, int most, u64 duration)
{
    if (most <= 0 || (size_t)most > EVENTS_MAX)
        return -EINVAL;
    struct file *file;
    long result = fd_get_kind(fd, &epoll_ops, -EINVAL, &file);
    if (result)
        return result;
    struct epoll *epoll = file->private;
    u64 deadline = call_deadline(duration);
    int error = duration ? 0 : -ETIMEDOUT;
    while (!(result = collect(epoll, events, (size_t)most)) && !error) {
        if (!epoll->suspect_count)
            error = wait_on(&epoll->queue, deadline);
    }
    file_put(file);
    return !result && error == -ERESTARTSYS ? -EINTR : result;
}

SYSCALL(epoll_wait, int fd, uaddr events, int most, int timeout_ms)
{
    return wait_for_events(fd, events, most, timeout_ms < 0 ? NEVER : (u64)timeout_ms * NS_PER_MS);
}

SYSCALL(epoll_pwait, int fd, uaddr events, int most, int timeout_ms, uaddr mask, size_t mask_size)
{
    return signal_mask_for_call(mask, mask_size) ?: sys_epoll_wait(fd, events, most, timeout_ms);
}

SYSCALL(epoll_pwait2, int fd, uaddr events, int most, uaddr timeout, uaddr mask, size_t mask_size)
{
    u64 duration = NEVER;
    int error = timeout ? timespec_from_user(timeout, &duration) : 0;
    if (error || (error = signal_mask_for_call(mask, mask_size)))
        return error;
    return wait_for_events(fd, events, most, duration);
}
