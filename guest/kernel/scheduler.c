/*
 * Round-robin scheduling on one CPU.
 *
 * Each thread has a kernel stack, and threads are switched in only two places: where one sleeps,
 * and on the way back to the application. So kernel code is never preempted, and needs no locks. An
 * interrupt only sets interrupt_pending. What it stands for, a device's used buffers or a timer
 * that is due, is dealt with at those same two places, by take_events.
 *
 * The run queue holds the threads that can run, except the current one. There is no idle thread:
 * when the queue is empty, the thread that was last to sleep waits for events on its own stack.
 *
 * An interrupt costs about 100 µs under PVM, so there is no regular tick. The alarm is set only
 * while a timer or another thread is waiting, and a program that computes alone is left alone.
 */
#include "guest/kernel/scheduler.h"

#include "guest/drivers/platform.h"
#include "guest/drivers/virtio.h"
#include "guest/kernel/cpu.h"
#include "guest/kernel/load.h"
#include "guest/mm/idle.h"
#include "guest/mm/paging.h"

/*
 * No timer ends a turn sooner than this. A thread that sleeps for less than an interrupt takes, as
 * Go's monitor does, or a timer that repeats as fast, would otherwise leave the program no time.
 */
#define TURN_LEAST (750 * NS_PER_US)

struct thread *current;

static struct list run_queue;
static struct thread *monopolist; /* if set, the only thread that may run */
static struct wait_queue quiet;   /* woken when no thread can run */
static u64 running_since;         /* when the current thread's CPU time was last charged */
static u64 application_since; /* when the application last got the CPU; 0 while the kernel has it */

void scheduler_init(struct thread *first)
{
    current = first;
    running_since = clock_now();
}

/* While the CPU idles, `current` is a thread that sleeps, and that time is nobody's. */
static u64 uncharged_ns(void)
{
    if (current->state != THREAD_RUNNABLE)
        return 0;
    return clock_now() - running_since;
}

struct usage thread_usage(const struct thread *thread)
{
    struct usage usage = thread->usage;
    if (thread == current)
        usage.cpu_ns += uncharged_ns();
    return usage;
}

struct usage process_usage(const struct process *process)
{
    struct usage usage = process->usage;
    if (process == current->process)
        usage.cpu_ns += uncharged_ns();
    return usage;
}

static void update_load(u64 now, size_t running)
{
    if (!load_is_due(now))
        return;

    for (const struct link *link = run_queue.first; link; link = link->next)
        running++;
    load_sample(now, running);
}

void scheduler_charge(void)
{
    u64 now = clock_now();
    USAGE_COUNT(cpu_ns, now - running_since);
    running_since = now;
    update_load(now, 1);
}

void scheduler_kernel_entered(void)
{
    if (application_since)
        USAGE_COUNT(user_ns, clock_now() - application_since);
    application_since = 0;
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

/* Serves the devices and fires the timers, either of which may wake threads. */
static void take_events(void)
{
    if (interrupt_pending) {
        interrupt_pending = false;
        platform_interrupt_taken();
    }

    virtio_service_all();
    timers_fire();
}

/* No thread can run: sleeps in the monitor until something happens. */
static void idle(void)
{
    if (!list_empty(&quiet.waiters)) {
        wake_all(&quiet, 0);
        return;
    }

    bool event_is_due = interrupt_pending || !time_until(timers_next());
    if (!event_is_due)
        idle_wait(timers_next());
    update_load(clock_now(), 0);

    take_events();
    running_since = clock_now();
}

static bool may_run(const struct thread *thread)
{
    if (monopolist)
        return thread == monopolist;
    return !thread->process->stopped || thread->tracee;
}

static struct thread *take_next_thread(void)
{
    for (;;) {
        struct thread *next = list_first(&run_queue, struct thread, run_link);
        if (!next) {
            idle();
            continue;
        }

        list_remove(&run_queue, &next->run_link);
        if (may_run(next))
            return next;

        /* It is queued again when its process continues. */
        next->state = THREAD_STOPPED;
    }
}

/* Returns when the current thread is next chosen, which may be at once. */
static void switch_away(void)
{
    struct thread *previous = current;
    current = take_next_thread();
    if (current != previous)
        cpu_switch_threads(previous, current);
}

void scheduler_yield(void)
{
    scheduler_charge();
    if (!list_empty(&run_queue))
        USAGE_COUNT(preemptions, 1);
    scheduler_add(current);
    switch_away();
}

void scheduler_block(void)
{
    scheduler_charge();
    USAGE_COUNT(sleeps, 1);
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

/* When the turn that is starting must end, for a timer's sake or another thread's. */
static u64 end_of_turn(u64 now)
{
    u64 for_timer = MAX(timers_next(), running_since + TURN_LEAST);
    if (list_empty(&run_queue))
        return for_timer;
    return MIN(for_timer, now + TIME_SLICE);
}

void scheduler_before_return(void)
{
    scheduler_kernel_entered(); /* an interrupt comes straight here */
    if (interrupt_pending) {
        take_events();
        scheduler_yield(); /* even to itself: a new turn keeps the next alarm TURN_LEAST away */
    }

    /* A signal may stop the process, and more may have come by the time it continues. */
    signals_deliver();
    while (!may_run(current)) {
        scheduler_yield();
        signals_deliver();
    }

    /* Nothing below switches threads, so this is the thread that the application will be. */
    cpu_before_return();
    paging_activate(current->process->space);
    application_since = clock_now();
    platform_alarm_by(end_of_turn(application_since));
}
