#include "guest/kernel/clock.h"

#include "guest/drivers/platform.h"
#include "guest/kernel/boot.h"
#include "guest/mm/layout.h"
#include "guest/mm/user.h"
#include "guest/proc/process.h"
#include "guest/vdso/clock.h"
#include "guest/vdso/counter.h"

/* A negative clock id holds a pid or tid, inverted, above these bits. */
#define CPU_CLOCK_BITS      3
#define CPU_CLOCK_OF_THREAD 4
#define CPU_CLOCK_KIND      3

/* How long the counter is trusted; see guest/vdso/clock.h. A new lease costs two exits. */
#define LEASE_MS 100

/*
 * The host's answer is a little old by the time it arrives. So the wall clock is set back only if
 * it is ahead by more than this, as it is when somebody has set the host's.
 */
#define WALL_TOLERANCE NS_PER_SECOND

/* A reading that the CPU takes ahead of its turn is early by much less than this. */
#define SKEW_TOLERANCE_US 5

_Static_assert(VDSO_CLOCK_OFFSET + sizeof(struct clock_parameters) <= PAGE_SIZE,
               "the parameters fit in the vDSO's page");

static struct list timers; /* soonest first */

static u64 latest_counter; /* on any vCPU, once they run in parallel */

static struct clock_parameters *parameters(void)
{
    return (struct clock_parameters *)(vdso_page + VDSO_CLOCK_OFFSET);
}

/*
 * A vCPU may find its counter a little behind the one that another has just read. That must pass
 * neither for time going back, nor for the end of the lease.
 */
static u64 keep_in_step(u64 counter)
{
    struct clock_parameters *clock = parameters();
    u64 behind = latest_counter - counter;
    if (behind > clock->lease) {
        latest_counter = counter;
        return counter;
    }

    if (behind > SKEW_TOLERANCE_US * boot.counter_khz / 1000)
        clock->readers = READERS_SKEWED;
    return latest_counter;
}

static u64 read_counter(void)
{
    return vcpus_are_parallel ? keep_in_step(counter_read()) : counter_read();
}

/* The latest time that can have been read under the present lease. */
static u64 latest_reading(u64 counter)
{
    const struct clock_parameters *clock = parameters();
    return clock_after(clock, MIN(counter - clock->counter_base, clock->lease));
}

/* Takes the host's word for the time, but lets the monotonic clock only move forward. */
static void start_lease(u64 uptime, u64 wall)
{
    volatile struct clock_parameters *clock = parameters();
    u64 counter = read_counter();
    u64 latest = latest_reading(counter);
    u64 monotonic = MAX(latest, UPTIME_AT_BOOT + uptime);

    u64 latest_wall = latest + clock->wall_offset;
    if (latest_wall > wall && latest_wall - wall < WALL_TOLERANCE)
        wall = latest_wall;

    clock->sequence++;
    clock->counter_base = counter;
    clock->lease = LEASE_MS * boot.counter_khz;
    clock->scale = (NS_PER_MS << CLOCK_SCALE_SHIFT) / boot.counter_khz;
    clock->monotonic_base = monotonic;
    clock->wall_offset = wall - monotonic;
    clock->sequence++;
}

void clock_init(void)
{
    parameters()->vcpu_number = &this_vcpu_number;
    start_lease(0, boot.wall_ns);
}

void clock_share(void)
{
    parameters()->readers = READERS_SEVERAL;
    latest_counter = counter_read();
}

void clock_resume(u64 uptime, u64 wall)
{
    /* This may be another machine, with another counter. */
    if (vcpus_are_parallel)
        clock_share();
    start_lease(uptime, wall);
}

u64 clock_now(void)
{
    const struct clock_parameters *clock = parameters();
    u64 counts = read_counter() - clock->counter_base;
    if (counts <= clock->lease)
        return clock_after(clock, counts);

    u64 uptime = platform_uptime();
    start_lease(uptime, platform_wall_time());
    return clock->monotonic_base;
}

u64 clock_wall(void)
{
    u64 now = clock_now(); /* first, since it may change the offset */
    return now + parameters()->wall_offset;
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
    *now = thread ? thread_usage(thread).cpu_ns : process_usage(process).cpu_ns;
    return 0;
}

int clock_read(int clock, u64 *now)
{
    if (clock_counts_cpu(clock))
        return read_cpu_clock(clock_pin(clock), now);
    if (!clock_is_wall(clock) && !clock_is_monotonic(clock))
        return -EINVAL;

    if (vcpus_are_parallel)
        counter_fence();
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
    if (!clock_is_wall(clock) || time == NEVER)
        return time;
    u64 wall = clock_wall();
    return time > wall ? deadline_after(time - wall) : 0;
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
