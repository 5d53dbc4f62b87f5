/* O_ASYNC: SIGIO for a file's owner. */
#include "guest/ipc/ipc.h"
#include "guest/ipc/stream.h"
#include "guest/mm/heap.h"
#include "guest/proc/signal.h"

struct subscription {
    struct waiter waiter;
    struct file *file;
};

static void notify_owner(struct waiter *waiter, unsigned events)
{
    struct file *file = container_of(waiter, struct subscription, waiter)->file;
    unsigned news = POLLPRI | POLLERR | POLLHUP | (file_is_readable(file) ? POLLIN : POLLOUT);
    unsigned ready = file_poll(file);
    if ((events ?: ~0U) & news & ready)
        file_signal_owner(file, ready);
}

void async_set(struct file *file, bool on)
{
    /* Sending a signal wakes signalfd's queue, so that one would never stop. */
    if (!file->queue || file->queue == &signal_arrivals)
        return;
    list_for_each (waiter, &file->queue->waiters, struct waiter, link) {
        struct subscription *subscription = container_of(waiter, struct subscription, waiter);
        if (waiter->wake != notify_owner || subscription->file != file)
            continue;
        if (!on) {
            wait_queue_remove(file->queue, waiter);
            kfree(subscription);
        }
        return;
    }
    if (on) {
        struct subscription *subscription = kalloc(sizeof *subscription);
        *subscription = (struct subscription){{.wake = notify_owner}, file};
        wait_queue_add(file->queue, &subscription->waiter);
    }
}
