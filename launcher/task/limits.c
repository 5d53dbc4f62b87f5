#include "launcher/task/limits.h"

#include <assert.h>
#include <unistd.h>

#include "base/clock.h"

/* A paused task that has almost no time left must not keep the launcher checking. */
#define PAUSED_CHECK_NS_LEAST (10 * NS_PER_MS)

static uint64_t monitor_cpu(const struct monitor *monitor)
{
    clockid_t clock;
    if (!monitor->pid || clock_getcpuclockid(monitor->pid, &clock) != 0)
        return 0;
    return clock_ns(clock);
}

/* Reads the clock that counts towards `time` at the moment. */
static uint64_t read_counting_clock(const struct task_clock *clock)
{
    if (!clock->started || clock->stopped)
        return 0;
    if (clock->pauses)
        return monitor_cpu(clock->monitor);
    return loop_now();
}

uint64_t limits_time_used(const struct task_clock *clock)
{
    /* The CPU clock of a monitor that has died reads 0. */
    uint64_t reading = MAX(read_counting_clock(clock), clock->reading_then);
    return clock->used_before + (reading - clock->reading_then);
}

void limits_pause(struct task_clock *clock, enum pause reason, bool paused)
{
    clock->used_before = limits_time_used(clock);
    if (paused)
        clock->pauses |= reason;
    else
        clock->pauses &= ~reason;
    clock->reading_then = read_counting_clock(clock);
}

/* Returns how much of a limit is left, and ends the task if none is. */
static uint64_t enforce(struct life *life, const char *name, uint64_t limit_ms, uint64_t used)
{
    /* A limit of centuries must not wrap round into a short one. */
    uint64_t limit = MIN(limit_ms, INT64_MAX / NS_PER_MS) * NS_PER_MS;
    if (used < limit)
        return limit - used;

    life_end(life, ending_of_limit(name, &in_ms, limit_ms));
    return 0;
}

/* Looks at both limits, and comes back at the first moment at which either could be reached. */
static void check(void *context)
{
    struct task_clock *clock = context;
    const struct limits *limits = clock->limits;

    uint64_t time_used = limits_time_used(clock);
    /* Guard: time-limit */
    uint64_t wait = enforce(clock->life, "time", limits->time_ms, time_used);

    /* In a pause, which may begin at any moment, the time of every vCPU counts. */
    wait = wait / limits->cpus + NS_PER_MS;
    if (clock->pauses)
        wait = MAX(wait, PAUSED_CHECK_NS_LEAST);

    /* Guard: cpu-time-limit */
    if (limits->cpu_time_ms) {
        uint64_t used = monitor_cpu(clock->monitor) + throttle_helpers_cpu(&clock->meters);
        uint64_t left = enforce(clock->life, "cpu_time", limits->cpu_time_ms, used);
        uint64_t threads = limits->cpus + clock->meters.helper_count; /* a helper has one */
        wait = MIN(wait, left / threads + NS_PER_MS);
    }

    if (!life_has_ended(clock->life))
        clock->next_check.deadline = loop_now() + wait;
}

static void charge_process(struct throttle_limits *meters, pid_t pid)
{
    assert(meters->helper_count < THROTTLE_HELPERS_MAX);
    if (pid && clock_getcpuclockid(pid, &meters->helpers[meters->helper_count]) == 0)
        meters->helper_count++;
}

void limits_start(struct task_clock *clock, const pid_t *helpers, size_t helper_count)
{
    const struct limits *limits = clock->limits;
    struct throttle_limits *meters = &clock->meters;

    /* Guard: cpu-share */
    meters->rates[METER_CPU] = limits->cpu_percent * NS_PER_SECOND / 100;
    meters->rates[METER_DISK] = limits->disk_rate;
    meters->rates[METER_NET] = limits->net_rate;

    /* So far the launcher has worked for the operator, as in packing inputs. */
    charge_process(meters, getpid());
    meters->uncharged = throttle_helpers_cpu(meters);
    for (size_t i = 0; i < helper_count; i++)
        charge_process(meters, helpers[i]);

    clock->started = true;
    clock->reading_then = read_counting_clock(clock);
    loop_watch(&clock->life->loop, &clock->next_check, -1, 0, check, clock);
    check(clock);
}

void limits_lift(struct task_clock *clock)
{
    loop_remove(&clock->life->loop, &clock->next_check);
}

void limits_stop(struct task_clock *clock)
{
    clock->used_before = limits_time_used(clock);
    clock->reading_then = 0;
    clock->stopped = true;
    clock->next_check.deadline = 0;
}

static uint64_t ns_of_timeval(struct timeval time)
{
    return (uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_usec * 1000;
}

void limits_add_up(struct task_clock *clock)
{
    const struct rusage *usage = &clock->monitor->usage;
    uint64_t monitors = ns_of_timeval(usage->ru_utime) + ns_of_timeval(usage->ru_stime);
    clock->cpu_used = monitors + throttle_helpers_cpu(&clock->meters);
}

void limits_notice_throttles(const struct task_clock *clock, struct task_log *log)
{
    static const char *const names[METERS] = {
        [METER_CPU] = "cpu", [METER_DISK] = "disk_rate", [METER_NET] = "net_rate"};

    /* The monitor is not believed about a throttle that was never set. */
    for (size_t meter = 0; meter < METERS; meter++)
        if (clock->monitor->heard[MESSAGE_THROTTLED + meter] && clock->meters.rates[meter])
            log_limit(log, names[meter]);
}
