/*
 * The limits on time and CPU. The launcher enforces `time` and `cpu_time`, and tells the monitor,
 * which throttles, whose CPU counts: that of every process that works for the guest. No pause and
 * no rollback touches CPU time: what was spent stays spent.
 */
#include <unistd.h>

#include "base/clock.h"
#include "launcher/task/task.h"
#include "policy/quantity.h"

#define PAUSED_CHECK_NS_LEAST (10 * NS_PER_MS)

_Static_assert(THROTTLE_HELPERS_MAX >= 3 + TABLE_FILE_GRANTS_MAX, "every helper must be charged");

static uint64_t monitor_cpu(const struct task *task)
{
    clockid_t clock;
    pid_t pid = task->monitor.pid;
    return pid && clock_getcpuclockid(pid, &clock) == 0 ? clock_ns(clock) : 0;
}

static uint64_t read_source(const struct task *task)
{
    unsigned pauses = task->clock.pauses;
    return pauses & PAUSE_NO_GUEST ? 0 : pauses ? monitor_cpu(task) : loop_now();
}

uint64_t limits_time_used(const struct task *task)
{
    uint64_t reading = read_source(task);
    return task->clock.used + reading - MIN(reading, task->clock.since);
}

/* Neither source runs faster than the wall clock, so the next check is never too late. */
void limits_pause(struct task *task, enum pause reason, bool paused)
{
    struct task_clock *clock = &task->clock;
    clock->used = limits_time_used(task);
    clock->pauses = paused ? clock->pauses | reason : clock->pauses & ~reason;
    clock->since = read_source(task);
}

/* Returns how much of a limit is left, and ends the task if none is. */
static uint64_t enforce(struct task *task, const char *name, uint64_t limit_ms, uint64_t used)
{
    /* A limit of centuries must not wrap round into a short one. */
    uint64_t limit = MIN(limit_ms, INT64_MAX / NS_PER_MS) * NS_PER_MS;
    if (used >= limit)
        task_end(task, result_of_limit(name, &in_ms, limit_ms));
    return limit - MIN(used, limit);
}

static void check(void *context)
{
    struct task *task = context;
    struct task_clock *clock = &task->clock;
    uint64_t wait = enforce(task, "time", task->limits.time_ms, limits_time_used(task));
    wait = MAX(wait, clock->pauses ? PAUSED_CHECK_NS_LEAST : 0);
    if (task->limits.cpu_time_ms) {
        uint64_t used = monitor_cpu(task) + throttle_helpers_cpu(&clock->meters);
        uint64_t left = enforce(task, "cpu_time", task->limits.cpu_time_ms, used);
        /* Each process has one thread. */
        wait = MIN(wait, left / (1 + clock->meters.helper_count) + NS_PER_MS);
    }
    clock->check.deadline = task->ending.by ? 0 : loop_now() + wait;
}

static void charge_process(struct throttle_limits *meters, pid_t pid)
{
    if (pid && clock_getcpuclockid(pid, &meters->helpers[meters->helper_count]) == 0)
        meters->helper_count++;
}

struct throttle_limits limits_start(struct task *task)
{
    struct throttle_limits *meters = &task->clock.meters;
    meters->rates[METER_CPU] = task->limits.cpu_percent * NS_PER_SECOND / 100;
    meters->rates[METER_DISK] = task->limits.disk_rate;
    meters->rates[METER_NET] = task->limits.net_rate;
    /* So far the launcher has worked for the operator, as in packing inputs. */
    charge_process(meters, getpid());
    meters->uncharged = throttle_helpers_cpu(meters);
    charge_process(meters, task->network.gateway.process.pid);
    charge_process(meters, task->network.broker.process.pid);
    for (size_t i = 0; i < task->files.count; i++)
        charge_process(meters, task->files.grants[i].helper.pid);
    limits_pause(task, PAUSE_NO_GUEST, false);
    loop_watch(&task->loop, &task->clock.check, -1, 0, check, task);
    check(task);
    return *meters;
}

void limits_stop(struct task *task)
{
    const struct rusage *usage = &task->monitor.usage;
    uint64_t seconds = (uint64_t)(usage->ru_utime.tv_sec + usage->ru_stime.tv_sec);
    uint64_t microseconds = (uint64_t)(usage->ru_utime.tv_usec + usage->ru_stime.tv_usec);
    task->clock.cpu_used =
        seconds * NS_PER_SECOND + microseconds * 1000 + throttle_helpers_cpu(&task->clock.meters);
}

void limits_notice_throttles(struct task *task)
{
    static const char *const names[METERS] = {"cpu", "disk_rate", "net_rate"};
    for (size_t meter = 0; meter < METERS; meter++)
        if (task->monitor.heard[MESSAGE_THROTTLED + meter] && task->clock.meters.rates[meter])
            log_limit(task, names[meter]);
}
