/* poll and select, which is turned into a poll. */
#include "guest/fs/special.h"
#include "guest/ipc/stream.h"
#include "guest/kernel/syscall.h"
#include "guest/mm/heap.h"
#include "guest/proc/process.h"

#define POLL_MAX  (KALLOC_MAX / sizeof(struct pollfd))
#define SET_COUNT 3

struct watch {
    struct waiter waiter;
    struct link link;
    struct file *file;
    struct thread *thread;
    unsigned events;
};

struct poll {
    struct pollfd *fds;
    size_t count;
    unsigned implied; /* events that count though nobody asked for them */
    struct list watches;
};

static void watch_wake(struct waiter *waiter, unsigned events)
{
    struct watch *watch = container_of(waiter, struct watch, waiter);
    if (!events || events & watch->events)
        thread_wake(watch->thread);
}

static void watch_files(struct poll *poll)
{
    for (size_t i = 0; i < poll->count; i++) {
        struct file *file = poll->fds[i].fd < 0 ? NULL : fd_get(poll->fds[i].fd);
        if (file && file->queue) {
            struct watch *watch = kalloc(sizeof *watch);
            watch->waiter.wake = watch_wake;
            watch->file = file;
            watch->thread = current;
            watch->events = (u16)poll->fds[i].events | poll->implied;
            wait_queue_add(file->queue, &watch->waiter);
            list_append(&poll->watches, &watch->link);
        } else if (file) {
            file_put(file);
        }
    }
}

static void unwatch_files(struct poll *poll)
{
    list_for_each (watch, &poll->watches, struct watch, link) {
        wait_queue_remove(watch->file->queue, &watch->waiter);
        file_put(watch->file);
        kfree(watch);
    }
}

static long scan(struct poll *poll)
{
    long ready = 0;
    for (struct pollfd *entry = poll->fds; entry < poll->fds + poll->count; entry++) {
        struct file *file = entry->fd < 0 ? NULL : fd_get(entry->fd);
        entry->revents = entry->fd < 0 ? 0 : POLLNVAL;
        if (file) {
            entry->revents = (short)file_ready(file, (u16)entry->events | poll->implied);
            file_put(file);
        }
        ready += entry->revents != 0;
    }
    return ready;
}

/* How many entries are ready, or -EINTR. */
static long poll_until(struct poll *poll, u64 deadline)
{
    long ready = scan(poll);
    if (ready)
        return ready;
    if (signal_interrupts())
        return -EINTR;
    if (!time_until(deadline))
        return 0;

    watch_files(poll);
    /* The first scan may itself have made an earlier entry ready, by asking for input. */
    int error = 0;
    while (!(ready = scan(poll)) && !error)
        error = thread_sleep(deadline);
    unwatch_files(poll);
    return !ready && error == -ERESTARTSYS ? -EINTR : ready;
}

static long poll_user(uaddr fds, unsigned count, u64 deadline)
{
    if (count > current->process->limits[RLIMIT_NOFILE].rlim_cur)
        return -EINVAL;
    if (count > POLL_MAX)
        return -ENOMEM;
    size_t size = count * sizeof(struct pollfd);
    struct poll poll = {kalloc(MAX(size, 1)), count, POLLERR | POLLHUP, {0}};
    long result = copy_from_user(poll.fds, fds, size);
    if (!result) {
        result = poll_until(&poll, deadline);
        if (copy_to_user(fds, poll.fds, size))
            result = -EFAULT;
    }
    kfree(poll.fds);
    return result;
}

/* The deadline for a struct timespec that may be NULL. */
static int deadline_from_user(uaddr timeout, u64 *deadline)
{
    u64 duration = NEVER;
    int error = timeout ? timespec_from_user(timeout, &duration) : 0;
    *deadline = deadline_after(duration);
    return error;
}

SYSCALL(poll, uaddr fds, unsigned count, int timeout_ms)
{
    u64 deadline = timeout_ms < 0 ? NEVER : call_deadline((u64)timeout_ms * NS_PER_MS);
    return poll_user(fds, count, deadline);
}

SYSCALL(ppoll, uaddr fds, unsigned count, uaddr timeout, uaddr mask, size_t mask_size)
{
    u64 deadline;
    long result = deadline_from_user(timeout, &deadline);
    if (result || (result = signal_mask_for_call(mask, mask_size)))
        return result;
    result = poll_user(fds, count, deadline);
    if (timeout)
        timespec_to_user(timeout, time_until(deadline));
    return result;
}

/*
 * What makes a descriptor ready in each of select's sets. The first event of each is in no other,
 * so it also records that the descriptor was in that set.
 */
static const struct {
    short own, all;
} set_events[SET_COUNT] = {
    {POLLIN, POLL_READABLE | POLLRDBAND | POLLHUP | POLLERR},
    {POLLOUT, POLL_WRITABLE | POLLWRBAND | POLLERR},
    {POLLPRI, POLLPRI},
};

/* `bits` holds the three sets end to end, each of `words` words. This clears them. */
static void sets_to_poll(u64 *bits, size_t words, unsigned fd_count, struct poll *poll)
{
    size_t most = 1;
    for (size_t word = 0; word < words; word++) {
        for (u64 any = bits[word] | bits[words + word] | bits[2 * words + word]; any;
             any &= any - 1)
            most++;
    }
    poll->fds = kalloc(MIN(most, POLL_MAX) * sizeof *poll->fds);
    for (unsigned fd = 0; fd < fd_count && poll->count < POLL_MAX; fd++) {
        int events = 0;
        for (size_t set = 0; set < SET_COUNT; set++)
            events |= bits[set * words + fd / 64] >> fd % 64 & 1 ? set_events[set].all : 0;
        if (events)
            poll->fds[poll->count++] = (struct pollfd){(int)fd, (short)events, 0};
    }
    for (size_t word = 0; word < SET_COUNT * words; word++)
        bits[word] = 0;
}

/* How many bits it set, or -EBADF. */
static long poll_to_sets(const struct poll *poll, u64 *bits, size_t words)
{
    long ready = 0;
    for (const struct pollfd *entry = poll->fds; entry < poll->fds + poll->count; entry++) {
        if (entry->revents & POLLNVAL)
            return -EBADF;
        for (size_t set = 0; set < SET_COUNT; set++) {
            if (entry->events & set_events[set].own && entry->revents & set_events[set].all) {
                bits[set * words + (size_t)entry->fd / 64] |= 1UL << entry->fd % 64;
                ready++;
            }
        }
    }
    return ready;
}

static long select_user(int limit, const uaddr sets[SET_COUNT], u64 deadline)
{
    if (limit < 0)
        return -EINVAL;
    unsigned fd_count = MIN((unsigned)limit, fd_table_size());
    size_t words = (fd_count + 63) / 64, size = words * sizeof(u64);
    u64 *bits = kalloc(MAX(SET_COUNT * size, 1));
    long result = 0;
    for (size_t set = 0; set < SET_COUNT && !result; set++)
        result = sets[set] ? copy_from_user(bits + set * words, sets[set], size) : 0;
    if (!result) {
        struct poll poll = {0};
        sets_to_poll(bits, words, fd_count, &poll);
        result = poll_until(&poll, deadline);
        if (result > 0)
            result = poll_to_sets(&poll, bits, words);
        kfree(poll.fds);
    }
    for (size_t set = 0; set < SET_COUNT && result >= 0; set++) {
        if (sets[set] && copy_to_user(sets[set], bits + set * words, size))
            result = -EFAULT;
    }
    kfree(bits);
    return result;
}

SYSCALL(select, int limit, uaddr readable, uaddr writable, uaddr exceptional, uaddr timeout)
{
    u64 duration = NEVER;
    struct timeval time;
    if (timeout) {
        if (copy_from_user(&time, timeout, sizeof time))
            return -EFAULT;
        /* Unlike other calls, this one takes any number of microseconds. */
        time = (struct timeval){time.tv_sec + time.tv_usec / 1000000, time.tv_usec % 1000000};
        if (timeval_to_ns(time, &duration))
            return -EINVAL;
    }
    u64 deadline = deadline_after(duration);
    long result = select_user(limit, (uaddr[]){readable, writable, exceptional}, deadline);
    if (timeout) {
        time = timeval_from_ns(time_until(deadline));
        copy_to_user(timeout, &time, sizeof time);
    }
    return result;
}

SYSCALL(pselect6, int limit, uaddr readable, uaddr writable, uaddr exceptional, uaddr timeout,
        uaddr mask_argument)
{
    struct {
        uaddr address;
        size_t size;
    } mask = {0};
    if (mask_argument && copy_from_user(&mask, mask_argument, sizeof mask))
        return -EFAULT;
    u64 deadline;
    long result = deadline_from_user(timeout, &deadline);
    if (result || (result = signal_mask_for_call(mask.address, mask.size)))
        return result;
    result = select_user(limit, (uaddr[]){readable, writable, exceptional}, deadline);
    if (timeout)
        timespec_to_user(timeout, time_until(deadline));
    return result;
}
