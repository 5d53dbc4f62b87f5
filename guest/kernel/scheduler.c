/*
 * Round-robin scheduling.
 *
 * Each thread has a kernel stack, and threads are switched in only two places: where one sleeps,
 * and on the way back to the application. So kernel code is never preempted. An interrupt only sets
 * interrupt_pending. What it stands for, such as a device's used buffers or a timer that is due, is
 * dealt with at those same two places, by take_events.
 *
 * The run queue holds the threads that can run and are not current on any vCPU. While there is one
 * vCPU, the thread that was last to sleep waits for events on its own stack. With several, another
 * vCPU may need that thread meanwhile, so each has an idler to switch to. placement.c brings vCPUs
 * to the queue, and lock.h says how they share the kernel.
 *
 * An interrupt costs about 100 µs under PVM, so there is no regular tick. The alarm is set only
 * while a timer or another thread is waiting, and a program that computes alone is left alone.
 */
#include "guest/kernel/scheduler.h"

#include "guest/drivers/platform.h"
#include "guest/drivers/virtio.h"
#include "guest/kernel/cpu.h"
#include "guest/kernel/load.h"
#include "guest/kernel/lock.h"
#include "guest/kernel/placement.h"
#include "guest/kernel/vcpu.h"
#include "guest/mm/idle.h"
#include "guest/mm/paging.h"

/*
 * No timer ends a turn sooner than this. A thread that sleeps for less than an interrupt takes, as
 * Go's monitor does, or a timer that repeats as fast, would otherwise leave the program no time.
 */
#define TURN_LEAST (750 * NS_PER_US)

VCPU_PRIVATE struct thread *current;

/* When the application last got this vCPU; 0 while the kernel has it. */
static VCPU_PRIVATE u64 application_since;

static struct list run_queue;
static struct thread *monopolist; /* if set, the only thread that may run */
static struct wait_queue quiet;   /* woken when no thread can run */

static void make_current(struct thread *thread)
{
    current = thread;
    thread->vcpu = this_vcpu;
    this_vcpu->thread = thread;
}

void scheduler_init(struct thread *first)
{
    first->affinity = vcpus_all();
    make_current(first);
    this_vcpu->running_since = clock_now();
}

static void update_load(u64 now)
{
    if (!load_is_due(now))
        return;

    size_t running = 0;
    vcpus_for_each (vcpu, vcpus_started)
        running += vcpu->thread->state == THREAD_RUNNABLE;
    for (const struct link *link = run_queue.first; link; link = link->next)
        running++;
    load_sample(now, running);
}

void scheduler_charge(void)
{
    u64 now = clock_now();
    USAGE_COUNT(cpu_ns, now - this_vcpu->running_since);
    this_vcpu->running_since = now;
    update_load(now);
}

void scheduler_add(struct thread *thread)
{
    thread->state = THREAD_RUNNABLE;
    list_append(&run_queue, &thread->run_link);
    placement_note_change();
}

void thread_wake(struct thread *thread)
{
    if (thread->state == THREAD_SLEEPING) {
        scheduler_add(thread);
        return;
    }

    /* It may be running the application on another vCPU, and have a signal to see. */
    const struct vcpu *vcpu = thread->vcpu;
    /* Guard: interrupts-running-thread */
    if (vcpu && vcpu->thread == thread && __atomic_load_n(&vcpu->in_application, __ATOMIC_RELAXED))
        vcpus_wake_soon(vcpu->bit);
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

static void await_event(void)
{
    if (vcpus_are_parallel) {
        placement_share(&run_queue);
        placement_rest();
    } else {
        idle_wait(timers_next());
    }
}

/* No thread can run here: sleeps in the monitor until something happens. */
static void idle(void)
{
    if (!list_empty(&quiet.waiters) && list_empty(&run_queue) && placement_is_alone()) {
        wake_all(&quiet, 0);
        return;
    }

    bool event_is_due = interrupt_pending || !time_until(timers_next());
    if (!event_is_due)
        await_event();
    update_load(clock_now());

    take_events();
    this_vcpu->running_since = clock_now();
}

static bool may_run(const struct thread *thread)
{
    if (monopolist)
        return thread == monopolist;
    return !thread->process->stopped || thread->tracee;
}

u64 scheduler_vcpus_for(const struct thread *thread)
{
    if (!may_run(thread))
        return 0;
    return thread->process->is_confined ? 1 : thread->affinity;
}

static bool may_run_here(const struct thread *thread)
{
    return vcpus_are_parallel ? scheduler_vcpus_for(thread) & this_vcpu->bit : may_run(thread);
}

/* NULL if there is none for this vCPU. */
static struct thread *take_next_thread(void)
{
    list_for_each (next, &run_queue, struct thread, run_link) {
        bool is_chosen = may_run_here(next);
        if (!is_chosen && may_run(next))
            continue;

        list_remove(&run_queue, &next->run_link);
        placement_note_change();
        if (is_chosen)
            return next;

        /* It is queued again when its process continues. */
        next->state = THREAD_STOPPED;
    }
    return NULL;
}

/* Returns when the current thread is next chosen, which may be at once, or by another vCPU. */
static void switch_away(void)
{
    struct thread *previous = current;
    struct thread *next;
    while (!(next = take_next_thread())) {
        if (vcpus_are_parallel && previous != this_vcpu->idler) {
            next = this_vcpu->idler;
            break;
        }
        idle();
    }

    make_current(next);
    if (next != previous)
        cpu_switch_threads(previous, next);
}

void scheduler_idle(void)
{
    this_vcpu->running_since = clock_now();
    for (;;)
        switch_away();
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

void scheduler_set_affinity(struct thread *thread, u64 set)
{
    if (!(set & this_vcpu->bit))
        vcpus_go_parallel();

    thread->affinity = set;
    placement_note_change();

    /* Guard: affinity-recalls */
    if (thread->vcpu && thread->vcpu->thread == thread)
        vcpus_recall(thread->vcpu->bit & ~set);
}

void scheduler_confine(struct process *process, bool confined)
{
    process->is_confined = confined;
    placement_note_change();
    vcpus_recall(vcpus_running_process(process));
}

void scheduler_monopolise(void)
{
    monopolist = current;
    vcpus_recall(vcpus_started);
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

static void count_application_time(void)
{
    USAGE_COUNT(user_ns, clock_now() - application_since);
    application_since = 0;
}

static void enter_in_parallel(void)
{
    /* From here on a recall need not wait for this vCPU. Asking for the lock is a full barrier. */
    __atomic_store_n(&this_vcpu->in_application, false, __ATOMIC_RELEASE);
    lock_acquire();
    count_application_time();

    /* Its process may have been stopped meanwhile, and must not get one more call in. */
    while (!may_run(current))
        scheduler_yield();
}

void scheduler_kernel_entered(void)
{
    if (!application_since)
        return;

    if (vcpus_are_parallel)
        enter_in_parallel();
    else
        count_application_time();
}

/* When the turn that is starting must end, for a timer's sake or another thread's. */
static u64 end_of_turn(u64 timer, bool has_rival)
{
    u64 for_timer = MAX(timer, this_vcpu->running_since + TURN_LEAST);
    if (!has_rival)
        return for_timer;
    return MIN(for_timer, application_since + TIME_SLICE);
}

/* Even if the same thread goes on, a new turn keeps the next alarm TURN_LEAST away. */
static void end_turn(void)
{
    if (!vcpus_are_parallel) {
        scheduler_yield();
    } else if (placement_share(&run_queue)) {
        placement_spread_turns();
        scheduler_yield();
    } else {
        scheduler_charge();
    }
}

static void leave_alone(void)
{
    paging_activate(current->process->space);
    application_since = clock_now();
    platform_alarm_by(end_of_turn(timers_next(), !list_empty(&run_queue)), application_since);
}

/* Trips to ring 0 and to the monitor are slow, so they are planned under the lock and made after.
 */
static void leave_in_parallel(void)
{
    vcpus_go_parallel();
    bool has_rival = placement_share(&run_queue);
    paging_plan(current->process->space);
    application_since = clock_now();
    u64 deadline = end_of_turn(placement_timer_duty(), has_rival);

    __atomic_store_n(&this_vcpu->in_application, true, __ATOMIC_RELAXED);
    lock_release();

    paging_carry_out();
    platform_alarm_by(deadline, application_since);
}

void scheduler_before_return(void)
{
    scheduler_kernel_entered(); /* an interrupt comes straight here */
    if (interrupt_pending) {
        take_events();
        end_turn();
    }

    /* A signal may stop the process, and more may have come by the time it continues. */
    signals_deliver();
    while (!may_run_here(current)) {
        scheduler_yield();
        signals_deliver();
    }

    /* Nothing below switches threads, so this is the thread that the application will be. */
    cpu_before_return();
    if (vcpus_are_parallel || (boot.cpus > 1 && !list_empty(&run_queue)))
        leave_in_parallel();
    else
        leave_alone();
}
