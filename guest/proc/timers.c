/*
 * Timers that send signals: POSIX timers, setitimer's three, and the CPU limit. One on a CPU clock
 * is an ordinary timer that is set again, for what remains, until that clock has caught up.
 */
#include "guest/kernel/boot.h"
#include "guest/kernel/syscall.h"
#include "guest/mm/heap.h"
#include "guest/mm/user.h"
#include "guest/proc/lifecycle.h"

/* POSIX timers have ids from 0. The others are below, setitimer's at -1 - which. */
#define CPU_LIMIT_ID (-2 - ITIMER_PROF)

#define SHORTEST_CPU_POLL NS_PER_MS

struct process_timer {
    struct link link;
    struct timer timer;
    struct process *process;
    int id, clock;
    int signal, tid; /* 0 for none, and for any thread */
    sigval_t value;
    u64 expiry, interval; /* by `clock`; an expiry of 0 is disarmed */
    int overrun;
};

static void send_signal(struct process_timer *timer, u64 missed)
{
    struct process *process = timer->process;
    if (timer->id == CPU_LIMIT_ID &&
        process_usage(process).cpu_ns / NS_PER_SECOND >= process->limits[RLIMIT_CPU].rlim_max)
        timer->signal = SIGKILL;
    if (timer->id < 0) {
        signal_process(process, timer->signal);
        return;
    }
    struct thread *thread = timer->tid ? thread_find(timer->tid) : NULL;
    if (!timer->signal || (timer->tid && !thread))
        return;
    siginfo_t *queued = signal_from_timer(thread ? &thread->signals : &process->signals, timer->id);
    timer->overrun = (int)MIN(missed + (queued ? (u64)queued->si_overrun + 1 : 0), INT32_MAX);
    if (queued) {
        queued->si_overrun = timer->overrun;
        return;
    }
    siginfo_t info = {.si_signo = timer->signal, .si_code = SI_TIMER};
    info.si_tid = timer->id;
    info.si_overrun = timer->overrun;
    info.si_value = timer->value;
    signal_send(process, thread, &info);
}

static void schedule(struct process_timer *timer)
{
    u64 now;
    timer_cancel(&timer->timer);
    if (!timer->expiry || clock_read(timer->clock, &now))
        return;
    u64 wait = timer->expiry > now ? timer->expiry - now : 0;

    /* A process's threads may use up its time on all the vCPUs at once. */
    if (wait && clock_counts_cpu(timer->clock))
        wait = MAX(wait / boot.cpus, SHORTEST_CPU_POLL);
    timer_start(&timer->timer, deadline_after(wait));
}

static u64 add_saturating(u64 a, u64 b)
{
    return a > NEVER - b ? NEVER : a + b;
}

static void fire(struct timer *fired)
{
    struct process_timer *timer = container_of(fired, struct process_timer, timer);
    u64 now;
    if (!clock_read(timer->clock, &now) && now >= timer->expiry) {
        u64 missed = timer->interval ? (now - timer->expiry) / timer->interval : 0;
        timer->expiry =
            timer->interval ? add_saturating(timer->expiry, (missed + 1) * timer->interval) : 0;
        send_signal(timer, missed);
    }
    schedule(timer);
}

static struct process_timer *find(const struct process *process, int id)
{
    list_for_each (timer, &process->timers, struct process_timer, link)
        if (timer->id == id)
            return timer;
    return NULL;
}

static struct process_timer *create(struct process *process, int id, int clock, int signal)
{
    struct process_timer *timer = kalloc(sizeof *timer);
    *timer = (struct process_timer){
        .timer.fire = fire, .process = process, .id = id, .clock = clock, .signal = signal};
    list_append(&process->timers, &timer->link);
    return timer;
}

static void destroy(struct process_timer *timer)
{
    timer_cancel(&timer->timer);
    list_remove(&timer->process->timers, &timer->link);
    kfree(timer);
}

static void arm(struct process_timer *timer, u64 time, u64 interval, bool absolute)
{
    u64 now = 0;
    if (time && !absolute)
        (void)clock_read(timer->clock, &now);
    timer->expiry = add_saturating(now, time);
    timer->interval = time ? interval : 0;
    timer->overrun = 0;
    schedule(timer);
}

/* An armed timer never shows as 0, even in microseconds. */
static u64 remaining(const struct process_timer *timer)
{
    u64 now;
    if (!timer->expiry || clock_read(timer->clock, &now))
        return 0;
    return timer->expiry > now + NS_PER_US ? timer->expiry - now : NS_PER_US;
}

void process_timers_clear(struct process *process, bool for_exec)
{
    list_for_each (timer, &process->timers, struct process_timer, link)
        if (!for_exec || timer->id >= 0)
            destroy(timer);
}

void process_timers_apply_cpu_limit(struct process *process)
{
    u64 seconds = process->limits[RLIMIT_CPU].rlim_cur;
    struct process_timer *timer = find(process, CPU_LIMIT_ID);
    if (timer)
        destroy(timer);
    if (seconds < NEVER / NS_PER_SECOND && !process->exiting)
        arm(create(process, CPU_LIMIT_ID, clock_of_process(process->pid), SIGXCPU),
            MAX(seconds, 1) * NS_PER_SECOND, NS_PER_SECOND, true);
}

static struct process_timer *interval_timer(int which)
{
    static const int signals[] = {SIGALRM, SIGVTALRM, SIGPROF};
    struct process *process = current->process;
    if (which < ITIMER_REAL || which > ITIMER_PROF)
        return NULL;
    int clock = which == ITIMER_REAL ? CLOCK_MONOTONIC : clock_of_process(process->pid);
    return find(process, -1 - which) ?: create(process, -1 - which, clock, signals[which]);
}

SYSCALL(getitimer, int which, uaddr setting)
{
    const struct process_timer *timer = interval_timer(which);
    if (!timer)
        return -EINVAL;
    struct itimerval value = {timeval_from_ns(timer->interval), timeval_from_ns(remaining(timer))};
    return copy_to_user(setting, &value, sizeof value);
}

SYSCALL(setitimer, int which, uaddr setting, uaddr old_setting)
{
    struct process_timer *timer = interval_timer(which);
    struct itimerval value = {0};
    u64 time, interval;
    if (setting && copy_from_user(&value, setting, sizeof value))
        return -EFAULT;
    if (!timer || timeval_to_ns(value.it_value, &time) ||
        timeval_to_ns(value.it_interval, &interval))
        return -EINVAL;
    long error = old_setting ? sys_getitimer(which, old_setting) : 0;
    arm(timer, time, interval, false);
    return error;
}

SYSCALL(alarm, unsigned seconds)
{
    struct process_timer *timer = interval_timer(ITIMER_REAL);
    u64 left = remaining(timer);
    arm(timer, seconds * NS_PER_SECOND, 0, false);
    return left ? (long)MAX((left + NS_PER_SECOND / 2) / NS_PER_SECOND, 1) : 0;
}

static bool event_is_valid(const sigevent_t *event)
{
    if (event->sigev_notify == SIGEV_NONE)
        return true;
    if (event->sigev_notify == SIGEV_THREAD_ID) {
        const struct thread *thread = thread_find(event->sigev_notify_thread_id);
        if (!thread || thread->process != current->process)
            return false;
    } else if (event->sigev_notify != SIGEV_SIGNAL) {
        return false;
    }
    return event->sigev_signo >= 1 && event->sigev_signo <= SIGNAL_COUNT;
}

SYSCALL(timer_create, int clock, uaddr event_address, uaddr id_out)
{
    int id = 0;
    list_for_each (timer, &current->process->timers, struct process_timer, link)
        id = MAX(id, timer->id + 1);
    sigevent_t event = {.sigev_signo = SIGALRM, .sigev_value.sival_int = id};
    u64 now;
    if (event_address && copy_from_user(&event, event_address, sizeof event))
        return -EFAULT;
    if (clock_read(clock, &now) || !event_is_valid(&event))
        return -EINVAL;
    if (copy_to_user(id_out, &id, sizeof id))
        return -EFAULT;
    struct process_timer *timer = create(current->process, id, clock_pin(clock),
                                         event.sigev_notify == SIGEV_NONE ? 0 : event.sigev_signo);
    timer->value = event.sigev_value;
    timer->tid = event.sigev_notify == SIGEV_THREAD_ID ? event.sigev_notify_thread_id : 0;
    return 0;
}

static struct process_timer *posix_timer(int id)
{
    return id < 0 ? NULL : find(current->process, id);
}

SYSCALL(timer_gettime, int id, uaddr setting)
{
    const struct process_timer *timer = posix_timer(id);
    if (!timer)
        return -EINVAL;
    struct itimerspec value = {timespec_from_ns(timer->interval),
                               timespec_from_ns(remaining(timer))};
    return copy_to_user(setting, &value, sizeof value);
}

SYSCALL(timer_settime, int id, int flags, uaddr setting, uaddr old_setting)
{
    struct process_timer *timer = posix_timer(id);
    u64 time, interval;
    if (!timer || !setting)
        return -EINVAL;
    int error =
        timespec_from_user(setting + offsetof(struct itimerspec, it_value), &time)
            ?: timespec_from_user(setting + offsetof(struct itimerspec, it_interval), &interval);
    if (error)
        return error;
    error = old_setting ? (int)sys_timer_gettime(id, old_setting) : 0;
    arm(timer, time, interval, flags & TIMER_ABSTIME);
    return error;
}

SYSCALL(timer_getoverrun, int id)
{
    const struct process_timer *timer = posix_timer(id);
    return timer ? timer->overrun : -EINVAL;
}

SYSCALL(timer_delete, int id)
{
    struct process_timer *timer = posix_timer(id);
    if (timer)
        destroy(timer);
    return timer ? 0 : -EINVAL;
}
