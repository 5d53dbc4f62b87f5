/* The time and cpu_time limits. */
#include "base/clock.h"

#include "cli/task/task.h"
#include "policy/quantity.h"

#define PAUSED_CHECK_NS_LEAST (10 * NS_PER_MS)
#define BUSY_CORES_MAX        3 /* the monitor, the gateway and the broker have one thread each */

clockid_t cpu_clock_of(pid_t pid)
{
    clockid_t clock;
    return pid > 0 && clock_getcpuclockid(pid, &clock) == 0 ? clock : 0;
}

uint64_t cpu_used_by(pid_t pid)
{
    clockid_t clock = cpu_clock_of(pid);
    return clock ? clock_ns(clock) : 0;
}

static uint64_t read_source(const struct task *task)
{
    return task->clock.pauses ? cpu_used_by(task->monitor.pid) : loop_now();
}

uint64_t task_time_used(const struct task *task)
{
    const struct task_clock *clock = &task->clock;
    uint64_t reading = clock->running ? read_source(task) : 0;
    return clock->used + reading - MIN(reading, clock->since);
}

static uint64_t time_left(const struct task *task)
{
    /* A limit of centuries must not wrap round into a short one. */
    uint64_t limit = MIN(task->limits.time_ms, INT64_MAX / NS_PER_MS) * NS_PER_MS;
    return limit - MIN(limit, task->clock.used);
}

static void set_clock(struct task *task, bool running, unsigned pauses)
{
    struct task_clock *clock = &task->clock;
    clock->used = task_time_used(task);
    clock->running = running;
    clock->pauses = pauses;
    clock->since = running ? read_source(task) : 0;
    uint64_t left = time_left(task);
    clock->limit.deadline =
        running ? loop_now() + MAX(left, pauses && left ? PAUSED_CHECK_NS_LEAST : 0) : 0;
}

static void check_time(void *context, int events)
{
    (void)events;
    struct task *task = context;
    set_clock(task, true, task->clock.pauses);
    if (!time_left(task))
        task_end(task, result_of_limit("time", duration_format(task->limits.time_ms).text));
}

/* No pause and no rollback touches this one: CPU time that was spent stays spent. */
static void check_cpu_time(void *context, int events)
{
    (void)events;
    struct task *task = context;
    uint64_t limit = task->limits.cpu_time_ms * NS_PER_MS;
    uint64_t used = cpu_used_by(task->monitor.pid) +
                    cpu_used_by(task->network.gateway.process.pid) +
                    cpu_used_by(task->network.broker.process.pid);
    if (used >= limit)
        task_end(task, result_of_limit("cpu_time", duration_format(task->limits.cpu_time_ms).text));
    else
        task->clock.cpu_limit.deadline = loop_now() + (limit - used) / BUSY_CORES_MAX + NS_PER_MS;
}

void task_start_clock(struct task *task)
{
    if (task->limits.cpu_time_ms && !task->clock.cpu_limit.ready) {
        task->clock.cpu_limit =
            (struct watch){.deadline = loop_now(), .ready = check_cpu_time, .context = task};
        loop_add(&task->loop, &task->clock.cpu_limit);
    }
    task->clock.limit = (struct watch){.ready = check_time, .context = task};
    loop_remove(&task->loop, &task->clock.limit);
    loop_add(&task->loop, &task->clock.limit);
    set_clock(task, true, task->clock.pauses);
}

void task_stop_clock(struct task *task)
{
    set_clock(task, false, task->clock.pauses);
}

void task_pause_clock(struct task *task)
{
    set_clock(task, task->clock.running, task->clock.pauses + 1);
}

void task_resume_clock(struct task *task)
{
    set_clock(task, task->clock.running, task->clock.pauses - 1);
}
