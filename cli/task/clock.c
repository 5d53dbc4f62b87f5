/* The time limit. */
#include "base/clock.h"

#include "cli/task/task.h"
#include "policy/quantity.h"

#define PAUSED_CHECK_NS_LEAST (10 * NS_PER_MS)

static uint64_t read_source(const struct task *task)
{
    clockid_t cpu;
    if (!task->clock.pauses)
        return loop_now();
    return task->monitor.pid > 0 && !clock_getcpuclockid(task->monitor.pid, &cpu) ? clock_ns(cpu)
                                                                                  : 0;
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

void task_start_clock(struct task *task)
{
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
