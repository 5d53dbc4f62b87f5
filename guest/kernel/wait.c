/*
 * Wait queues. A sleeping thread puts a waiter and a timer, both on its own stack, where its wakers
 * will find them, and takes them away again when it next runs.
 */
#include "guest/kernel/wait.h"

#include "guest/kernel/scheduler.h"

struct sleeper {
    struct waiter waiter;
    struct timer timer;
    struct thread *thread;
};

void wait_queue_add(struct wait_queue *queue, struct waiter *waiter)
{
    list_append(&queue->waiters, &waiter->link);
}

void wait_queue_remove(struct wait_queue *queue, struct waiter *waiter)
{
    list_remove(&queue->waiters, &waiter->link);
}

void wake_all(struct wait_queue *queue, unsigned events)
{
    bool claimed = false;
    list_for_each (waiter, &queue->waiters, struct waiter, link) {
        if (waiter->would_wake && events) {
            if (claimed)
                continue;
            claimed = waiter->would_wake(waiter, events);
        }
        waiter->wake(waiter, events);
    }
}

static void wake_by_timer(struct timer *timer)
{
    thread_wake(container_of(timer, struct sleeper, timer)->thread);
}

static void wake_by_queue(struct waiter *waiter, unsigned events)
{
    (void)events;
    thread_wake(container_of(waiter, struct sleeper, waiter)->thread);
}

bool wait_queue_has_sleeper(const struct wait_queue *queue)
{
    list_for_each (waiter, &queue->waiters, struct waiter, link) {
        if (waiter->wake != wake_by_queue)
            continue;
        if (container_of(waiter, struct sleeper, waiter)->thread->state == THREAD_SLEEPING)
            return true;
    }
    return false;
}

u64 call_deadline(u64 duration)
{
    if (!current->call_is_repeated)
        current->call_deadline = deadline_after(duration);
    return current->call_deadline;
}

int wait_on(struct wait_queue *queue, u64 deadline)
{
    bool has_deadline = deadline != NEVER;
    if (signal_interrupts())
        return -ERESTARTSYS;
    if (has_deadline && !time_until(deadline))
        return -ETIMEDOUT;

    struct sleeper sleeper = {
        .waiter.wake = wake_by_queue,
        .timer.fire = wake_by_timer,
        .thread = current,
    };
    if (queue)
        wait_queue_add(queue, &sleeper.waiter);
    if (has_deadline)
        timer_start(&sleeper.timer, deadline);

    scheduler_block();

    bool timed_out = has_deadline && !sleeper.timer.armed;
    timer_cancel(&sleeper.timer);
    if (queue)
        wait_queue_remove(queue, &sleeper.waiter);

    /* A signal shows on the next call, so that whatever the caller waits for is looked at first. */
    return timed_out ? -ETIMEDOUT : 0;
}

int thread_sleep(u64 deadline)
{
    return wait_on(NULL, deadline);
}

void wait_despite_signals(struct wait_queue *queue)
{
    struct sleeper sleeper = {.waiter.wake = wake_by_queue, .thread = current};
    wait_queue_add(queue, &sleeper.waiter);
    scheduler_block();
    wait_queue_remove(queue, &sleeper.waiter);
}
