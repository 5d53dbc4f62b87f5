#include "guest/kernel/clock.h"

#include "guest/kernel/boot.h"
#include "guest/mm/user.h"
#include "guest/proc/process.h"
#include "guest/vdso/clock.h"
#include "guest/x86_64/layout.h"

/* A negative clock id holds a pid or tid, inverted, above these bits. */
#define CPU_CLOCK_BITS      3
#define CPU_CLOCK_OF_THREAD 4
#define CPU_CLOCK_KIND      3

static struct list timers; /* soonest first */

static struct clock_parameters *parameters(void)
{
    return (struct clock_parameters *)(vdso_page + VDSO_CLOCK_OFFSET);
}

void clock_start(u64 monotonic)
{
    *parameters() = (struct clock_parameters){
        .counter_base = counter_read(),
        .scale = (NS_PER_MS << CLOCK_SCALE_SHIFT) / boot.counter_khz,
        .monotonic_base = monotonic,
        .wall_offset = boot.wall_ns - monotonic,
    };
}

void clock_init(void)
{
    clock_start(UPTIME_AT_BOOT);
}

u64 clock_now(void)
{
    return clock_monotonic(parameters());
}

u64 clock_wall(void)
{
    return clock_now() + parameters()->wall_offset;
}

bool clock_counts_cpu(int clock)
{
    return clock < 0 || clock == CLOCK_PROCESS_CPUTIME_ID || clock == CLOCK_THREAD_CPUTIME_ID;
}

int clock_of_process(int pid)
{
    return (int)(~(unsigned)pid << CPU_CLOCK_BITS);
}

int clock_pin(int clock)
{
    if (!clock_counts_cpu(clock) || (clock < 0 && ~(clock >> CPU_CLOCK_BITS)))
        return clock;
    bool of_thread = clock < 0 ? clock & CPU_CLOCK_OF_THREAD : clock == CLOCK_THREAD_CPUTIME_ID;
    return of_thread ? clock_of_process(current->tid) | CPU_CLOCK_OF_THREAD
                     : clock_of_process(current->process->pid);
}

static int read_cpu_clock(int clock, u64 *now)
{
    int id = ~(clock >> CPU_CLOCK_BITS);
    const struct thread *thread = clock & CPU_CLOCK_OF_THREAD ? thread_find(id) : NULL;
    const struct process *process = clock & CPU_CLOCK_OF_THREAD ? NULL : process_find(id);
    if ((!thread && !process) || (clock & CPU_CLOCK_KIND) == CPU_CLOCK_KIND)
        return -EINVAL;
    *now = thread ? thread_cpu_ns(thread) : process_cpu_ns(process);
    return 0;
}

int clock_read(int clock, u64 *now)
{
    if (clock_counts_cpu(clock))
        return read_cpu_clock(clock_pin(clock), now);
    if (!clock_is_wall(clock) && !clock_is_monotonic(clock))
        return -EINVAL;
    *now = clock_is_wall(clock) ? clock_wall() : clock_now();
    return 0;
}

u64 deadline_after(u64 duration)
{
    u64 deadline;
    return __builtin_add_overflow(clock_now(), duration, &deadline) ? NEVER : deadline;
}

u64 deadline_at(int clock, u64 time)
{
    u64 offset = clock_is_wall(clock) && time != NEVER ? parameters()->wall_offset : 0;
    return time > offset ? time - offset : 0;
}

u64 time_until(u64 deadline)
{
    u64 now = clock_now();
    return deadline > now ? deadline - now : 0;
}

int timespec_to_ns(struct timespec time, u64 *ns)
{
    if (time.tv_sec < 0 || (u64)time.tv_nsec >= NS_PER_SECOND)
        return -EINVAL;
    bool huge = (u64)time.tv_sec >= NEVER / NS_PER_SECOND;
    *ns = huge ? NEVER : (u64)time.tv_sec * NS_PER_SECOND + (u64)time.tv_nsec;
    return 0;
}

int timeval_to_ns(struct timeval time, u64 *ns)
{
    if ((u64)time.tv_usec >= NS_PER_SECOND / NS_PER_US)
        return -EINVAL;
    return timespec_to_ns((struct timespec){time.tv_sec, time.tv_usec * (long)NS_PER_US}, ns);
}

struct timespec timespec_from_ns(u64 ns)
{
    return (struct timespec){(long)(ns / NS_PER_SECOND), (long)(ns % NS_PER_SECOND)};
}

struct timeval timeval_from_ns(u64 ns)
{
    return (struct timeval){(long)(ns / NS_PER_SECOND), (long)(ns % NS_PER_SECOND / NS_PER_US)};
}

int timespec_from_user(uaddr address, u64 *ns)
{
    struct timespec time;
    return copy_from_user(&time, address, sizeof time) ?: timespec_to_ns(time, ns);
}

int timespec_to_user(uaddr address, u64 ns)
{
    struct timespec time = timespec_from_ns(ns);
    return copy_to_user(address, &time, sizeof time);
}

void timer_start(struct timer *timer, u64 deadline)
{
    timer_cancel(timer);
    struct link *before = timers.last;
    while (before && container_of(before, struct timer, link)->deadline > deadline)
        before = before->previous;
    list_insert_after(&timers, before, &timer->link);
    timer->deadline = deadline;
    timer->armed = true;
}

void timer_cancel(struct timer *timer)
{
    if (timer->armed)
        list_remove(&timers, &timer->link);
    timer->armed = false;
}

u64 timers_next(void)
{
    return timers.first ? container_of(timers.first, struct timer, link)->deadline : NEVER;
}

void timers_fire(void)
{
    u64 now = clock_now();
    while (timers_next() <= now) {
        struct timer *timer = container_of(timers.first, struct timer, link);
        timer_cancel(timer);
        timer->fire(timer);
    }
}
