/*
 * The end of a task, however far it got. First all that could still act for it is stopped. Then its
 * files and records are written, each whatever became of those before, and each saying what did.
 */
#include "launcher/task/task.h"

#include "base/json.h"
#include "launcher/log/receipt.h"
#include "launcher/task/result.h"

/* The guest may run on for a while, so nothing of the operator's is left waiting on it. */
static void let_guest_hand_over(struct task *task)
{
    if (!handover_begin(&task->handover))
        return;

    approvals_deny_all(&task->approvals, "the task has ended");
    terminal_give_back(&task->terminal);
    handover_await(&task->handover, &task->signals.came_again);
}

void task_stop_guest(struct task *task)
{
    if (!task->monitor.pid)
        return;
    timings_mark(&task->timings, task->life.booted ? "run" : "refusal");

    limits_stop(&task->clock);
    let_guest_hand_over(task);

    loop_remove(&task->life.loop, &task->monitor_watch);
    monitor_finish(&task->monitor);

    limits_notice_throttles(&task->clock, &task->log);
    limits_add_up(&task->clock);
}

static struct result_sources sources_of(const struct task *task)
{
    return (struct result_sources){
        .ending = &task->life.ending,
        .loaded = &task->loaded,
        .monitor = &task->monitor,
        .clock = &task->clock,
        .log = &task->log,
        .files = &task->files,
        .network_state = task->network.last_state,
        .checkpoint = start_checkpoint_digest(&task->start),
    };
}

static bool bring_files_back(struct task *task, struct error *error)
{
    struct ending *ending = &task->life.ending;
    if (!task->life.booted)
        return true;
    if (files_finish(&task->files, handover_due(&task->handover), error))
        return true;
    if (!task->files.over_quota)
        return false;

    *ending = (struct ending){
        .by = ENDED_BY_LIMIT, .status = STATUS_OTHER_LIMIT, .limit = "size", .message = *error};
    return true;
}

static bool give_advice(struct task *task, struct error *error)
{
    if (!task->life.booted)
        return true;
    return advice_give(&task->advice, &task->monitor.hints, task->life.ending.limit, error);
}

static bool finish_plan(struct task *task, struct error *error)
{
    return plan_record_finish(&task->plan, task->life.ending.status, error);
}

static bool finish_log(struct task *task, struct error *error)
{
    struct result_sources sources = sources_of(task);
    return log_finish(&task->log, result_summary(&sources), error);
}

static bool write_receipt(struct task *task, struct error *error)
{
    if (task->receipt_fd < 0 || !log_is_open(&task->log))
        return true;

    struct result_sources sources = sources_of(task);
    json_auto_t *facts = result_whole(&sources);
    json_set_texts(facts, "args", task->loaded.args.items, task->loaded.args.count);
    return receipt_write(task->receipt_fd, facts, error);
}

static bool write_result(struct task *task, struct error *error)
{
    timings_mark(&task->timings, "teardown");
    json_auto_t *timings = timings_report(&task->timings, task->monitor.answer.marks);
    if (task->result_fd < 0)
        return true;

    struct result_sources sources = sources_of(task);
    json_auto_t *result = result_whole(&sources);
    if (timings)
        json_object_set(result, "timings", timings);
    if (!json_write_line(task->result_fd, result))
        return fail_errno(error, "cannot write the result to %s",
                          task->description->records.result);
    return true;
}

/* A task whose files or records were lost must not look like one that ran well. */
static void fail_afterwards(struct life *life, const struct error *error)
{
    if (ending_is_programs_own(&life->ending)) {
        life->ending = (struct ending){0};
        life_fail(life, error);
    } else {
        notice_say("%s", error->text);
    }
}

static void write_records(struct task *task)
{
    static bool (*const stages[])(struct task *, struct error *) = {
        bring_files_back, give_advice, finish_plan, finish_log, write_receipt, write_result};

    for (size_t i = 0; i < ARRAY_COUNT(stages); i++) {
        struct error error;
        if (!stages[i](task, &error))
            fail_afterwards(&task->life, &error);
    }

    struct result_sources sources = sources_of(task);
    json_auto_t *summary = result_summary(&sources);
    control_finish(&task->control, summary);
}

/* A limit of 0 would be none. */
static uint64_t ms_left(uint64_t limit_ms, uint64_t used_ns)
{
    return MAX(limit_ms - MIN(used_ns / NS_PER_MS, limit_ms), 1);
}

/* A second boot counts towards the task's limits, and none follows the operator's signal. */
static void finish_start(struct task *task)
{
    struct limits left = task->loaded.limits;
    left.time_ms = ms_left(left.time_ms, limits_time_used(&task->clock));
    if (left.cpu_time_ms)
        left.cpu_time_ms = ms_left(left.cpu_time_ms, task->clock.cpu_used);

    bool is_interrupted = task->life.ending.by == ENDED_BY_INTERRUPT;
    start_finish(&task->start, &task->monitor, is_interrupted ? NULL : &left);
}

int task_finish(struct task *task, const struct error *error)
{
    if (!life_has_ended(&task->life))
        life_fail(&task->life, error);

    task_stop_guest(task);
    control_socket_remove(&task->control_socket);
    approvals_deny_all(&task->approvals, "the task has ended");
    terminal_give_back(&task->terminal);
    secrets_stop(&task->secrets);
    network_stop(&task->network);

    write_records(task);
    files_close(&task->files);

    const struct ending *ending = &task->life.ending;
    if (ending->message.text[0])
        notice_say("%s", ending->message.text);

    finish_start(task);
    return ending->status;
}
