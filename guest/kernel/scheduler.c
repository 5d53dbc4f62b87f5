/*
 * Round-robin scheduling on one CPU. Threads are switched only where they sleep, and on the way
 * back to the application. The alarm is set only while a timer or another thread is waiting, so a
 * program that computes alone is never interrupted.
 */
#include "guest/kernel/scheduler.h"

#include "guest/drivers/platform.h"
#include "guest/drivers/virtio.h"
#include "guest/mm/idle.h"
#include "guest/mm/paging.h"
#include "guest/x86_64/cpu.h"

/*
 * No timer ends a turn sooner than this. An interrupt takes 100 µs under PVM, so a thread that
 * sleeps for less, as Go's monitor does, or a timer that repeats as fast, would otherwise leave the
 * program no time at all.
 */
#define TURN_LEAST (750 * NS_PER_US)

struct thread *current;

static struct list run_queue;
static struct thread *monopolist;
static struct wait_queue quiet; /* woken when no thread can run */
static u64 running_since;       /* when the current thread's CPU time was last charged */

struct sleeper {
    struct waiter waiter;
    struct timer timer;
    struct thread *thread;
};

void scheduler_init(struct thread *first)
{
    current = first;
    running_since = clock_now();
}

static u64 uncharged_ns(void)
{
    return current->state == THREAD_RUNNABLE ? clock_now() - running_since : 0;
}

u64 thread_cpu_ns(const struct thread *thread)
{
    return thread->cpu_ns + (thread == current ? uncharged_ns() : 0);
}

u64 process_cpu_ns(const struct process *process)
{
    return process->cpu_ns + (process == current->process ? uncharged_ns() : 0);
}

void scheduler_charge(void)
{
    u64 now = clock_now();
    current->cpu_ns += now - running_since;
    current->process->cpu_ns += now - running_since;
    running_since = now;
}

void scheduler_add(struct thread *thread)
{
    thread->state = THREAD_RUNNABLE;
    list_append(&run_queue, &thread->run_link);
}

void thread_wake(struct thread *thread)
{
    if (thread->state == THREAD_SLEEPING)
        scheduler_add(thread);
}

static void take_events(void)
{
    if (interrupt_pending) {
        interrupt_pending = false;
        platform_interrupt_taken();
    }
    virtio_service_all();
    timers_fire();
}

static struct thread *wait_for_runnable(void)
{
    for (;;) {
        struct thread *next = list_first(&run_queue, struct thread, run_link);
        if (!next && !list_empty(&quiet.waiters)) {
            wake_all(&quiet, 0);
            continue;
        }
        if (!next) {
            if (time_until(timers_next()) && !interrupt_pending)
                idle_wait(timers_next());
            take_events();
            running_since = clock_now();
            continue;
        }
        list_remove(&run_queue, &next->run_link);
        if (monopolist ? next == monopolist : !next->process->stopped)
            return next;
        next->state = THREAD_STOPPED;
    }
}

static void switch_away(void)
{
    struct thread *previous = current;
    current = wait_for_runnable();
    if (current != previous)
        cpu_switch_threads(previous, current);
}

void scheduler_yield(void)
{
    scheduler_charge();
    scheduler_add(current);
    switch_away();
}

void scheduler_block(void)
{
    scheduler_charge();
    current->state = THREAD_SLEEPING;
    switch_away();
}

void scheduler_monopolise(void)
{
    monopolist = current;
}

bool scheduler_await_quiet(u64 deadline)
{
    return wait_on(&quiet, deadline) == 0;
}

void scheduler_leave(void)
{
    current->state = THREAD_STOPPED;
    switch_away();
    panic("a thread ran after it had ended");
}

void scheduler_before_return(void)
{
    if (interrupt_pending) {
        take_events();
        scheduler_yield(); /* even to itself: a new turn keeps the next alarm TURN_LEAST away */
    }
    for (signals_deliver(); current->process->stopped; signals_deliver())
        scheduler_yield();

    paging_activate(current->process->space);
    u64 alarm = MAX(timers_next(), running_since + TURN_LEAST);
    platform_alarm_by(list_empty(&run_queue) ? alarm : MIN(alarm, deadline_after(TIME_SLICE)));
}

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
    list_for_each (waiter, &queue->waiters, struct waiter, link)
        waiter->wake(waiter, events);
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

int wait_on(struct wait_queue *queue, u64 deadline)
{
    if (signal_interrupts())
        return -ERESTARTSYS;
    if (deadline != NEVER && !time_until(deadline))
        return -ETIMEDOUT;

    struct sleeper sleeper = {
        .waiter.wake = wake_by_queue, .timer.fire = wake_by_timer, .thread = current};
    if (queue)
        wait_queue_add(queue, &sleeper.waiter);
    if (deadline != NEVER)
        timer_start(&sleeper.timer, deadline);
    scheduler_block();
    if (queue)
        wait_queue_remove(queue, &sleeper.waiter);
    bool timed_out = deadline != NEVER && !sleeper.timer.armed;
    timer_cancel(&sleeper.timer);

    /* A signal shows on the next call, so that whatever the caller waits for is looked at first. */
    return timed_out ? -ETIMEDOUT : 0;
}

int thread_sleep(u64 deadline)
{
    return wait_on(NULL, deadline);
}
