/*
 * The end of a task, however far it got. First all that could still act for it is stopped. Then its
 * files and records are written, each whatever became of those before, and each saying what did.
 */
#include "launcher/task/task.h"

#include "base/json.h"
#include "launcher/log/receipt.h"
#include "vmm/backend.h"

#define RESULT_VERSION 1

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
    timings_mark(&task->timings, "run");

    limits_stop(&task->clock);
    let_guest_hand_over(task);

    loop_remove(&task->life.loop, &task->monitor_watch);
    monitor_finish(&task->monitor);

    limits_notice_throttles(&task->clock, &task->log);
    limits_add_up(&task->clock);
}

/* What is reported. After a refusal, any of the parts may still be zeros. */

/* The monitor counts these, and may say anything. Every JSON reader must still hold the number. */
static void set_count(json_t *used, const char *name, uint64_t count)
{
    json_set_integer(used, name, MIN(count, QUANTITY_MAX));
}

static json_t *describe_use(const struct task *task)
{
    json_t *used = json_object();
    json_set_integer(used, "time_ms", limits_time_used(&task->clock) / NS_PER_MS);
    json_set_integer(used, "cpu_ms", task->clock.cpu_used / NS_PER_MS);
    json_set_integer(used, "memory", (uint64_t)task->monitor.usage.ru_maxrss * KIB);

    const struct outcome *outcome = &task->monitor.answer.outcome;
    set_count(used, "output", outcome->output_bytes);
    set_count(used, "disk_read", outcome->disk_read_bytes);
    set_count(used, "disk_written", outcome->disk_written_bytes);
    set_count(used, "net_sent", outcome->net_sent_bytes);
    set_count(used, "net_received", outcome->net_received_bytes);
    set_count(used, "vm_exits", outcome->exits);

    json_object_set(used, "network", json_object_get(task->network.last_state, "grants"));
    return used;
}

/* A new object, with the members that the result shares with the log's last record. */
static json_t *result_summary(const struct task *task)
{
    json_t *summary = ending_describe(&task->life.ending);
    if (task->log.held_back_by)
        json_object_set(summary, "held_back_by", task->log.held_back_by);
    json_object_set_new(summary, "used", describe_use(task));
    const char *checkpoint = start_checkpoint_digest(&task->start);
    if (checkpoint)
        json_set_text(summary, "checkpoint", checkpoint);
    if (task->files.count > 0)
        json_object_set(summary, "files", task->files.report);
    return summary;
}

/* A new object: the whole result (docs/commands.md), but for the timings. */
static json_t *result_whole(const struct task *task)
{
    const struct loaded_task *loaded = &task->loaded;
    const char *backend = backend_name();
    json_t *result = json_pack("{si sn ss sb}", "version", RESULT_VERSION, "image", "backend",
                               backend, "hardware", backend_is_hardware(backend));
    if (loaded->table.json)
        json_set_text(result, "image", digest_format(&loaded->image.digest).text);
    json_object_update_new(result, result_summary(task));

    const struct task_log *log = &task->log;
    if (log_is_open(log)) {
        json_set_text(result, "task", log->id);
        json_set_text(result, "log", log->audit.path);
        json_set_text(result, "log_head", digest_format(&log->audit.head).text);
    }
    return result;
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
    return log_finish(&task->log, result_summary(task), error);
}

static bool write_receipt(struct task *task, struct error *error)
{
    if (task->receipt_fd < 0 || !log_is_open(&task->log))
        return true;

    json_auto_t *facts = result_whole(task);
    json_set_texts(facts, "args", task->loaded.args.items, task->loaded.args.count);
    return receipt_write(task->receipt_fd, facts, error);
}

static bool write_result(struct task *task, struct error *error)
{
    timings_mark(&task->timings, "teardown");
    json_auto_t *timings = timings_report(&task->timings, task->monitor.answer.marks);
    if (task->result_fd < 0)
        return true;

    json_auto_t *result = result_whole(task);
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

    json_auto_t *summary = result_summary(task);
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
    life_fail(&task->life, error); /* an earlier ending stands */
    if (!task->life.booted)
        timings_mark(&task->timings, "refusal");

    task_stop_guest(task);
    control_socket_remove(&task->control);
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
