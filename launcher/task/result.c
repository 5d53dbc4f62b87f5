/* How a task ended: its exit status, its last message, and what --result and --timings report. */
#include <signal.h>
#include <string.h>

#include "base/json.h"
#include "image/cache/builder.h"
#include "launcher/task/task.h"
#include "policy/quantity.h"
#include "vmm/backend.h"

#define RESULT_VERSION 1

struct ending result_of_limit(const char *name, const struct measure *measure, uint64_t value)
{
    int status = measure == &in_ms ? STATUS_TIME_LIMIT : STATUS_OTHER_LIMIT;
    struct ending ending = {"limit", status, .limit = name};
    error_set(&ending.message, false, "the task reached its %s limit of %s (limits.%s in the spec)",
              name, quantity_format(measure, value).text, name);
    return ending;
}

static struct ending explained(const char *by, int status, const char *subject, const char *fault)
{
    struct ending ending = {by, .status = status};
    error_set(&ending.message, false, "%s%s", subject, fault);
    return ending;
}

struct ending result_of_monitor(const struct task *task)
{
    const struct outcome *outcome = &task->monitor.answer.outcome;
    int code = (int)outcome->code;
    switch (outcome->kind) {
    case OUTCOME_EXITED:
        return (struct ending){"exit", .status = code & 0xff};
    case OUTCOME_SIGNALED:
        return (struct ending){"signal", .status = STATUS_SIGNAL_BASE | (code & 0x7f)};
    case OUTCOME_BROKEN_PIPE:
        return (struct ending){"broken_pipe", .status = STATUS_SIGNAL_BASE + SIGPIPE};
    case OUTCOME_OUT_OF_MEMORY:
        return result_of_limit("memory", &in_bytes, task->limits.memory);
    case OUTCOME_OUTPUT_LIMIT:
        return result_of_limit("output", &in_bytes, task->limits.output);
    case OUTCOME_MISSING:
        return explained("missing", STATUS_MISSING, task->table.program,
                         ", or its interpreter, is not in the image");
    case OUTCOME_CANNOT_RUN:
        return explained("cannot_run", STATUS_CANNOT_RUN, task->table.program, " cannot be run");
    default:
        return explained("failed", STATUS_REFUSED, outcome->reason, "");
    }
}

bool result_is_programs_own(const struct ending *ending)
{
    return strcmp(ending->by, "exit") == 0 || strcmp(ending->by, "signal") == 0;
}

static json_t *describe_use(const struct task *task)
{
    const struct outcome *outcome = &task->monitor.answer.outcome;
    json_t *used = json_object();
    json_set_integer(used, "time_ms", limits_time_used(task) / NS_PER_MS);
    json_set_integer(used, "cpu_ms", task->clock.cpu_used / NS_PER_MS);
    json_set_integer(used, "memory", (uint64_t)task->monitor.usage.ru_maxrss * KIB);
    json_set_integer(used, "output", MIN(outcome->output_bytes, QUANTITY_MAX));
    json_set_integer(used, "disk_read", MIN(outcome->disk_read_bytes, QUANTITY_MAX));
    json_set_integer(used, "disk_written", MIN(outcome->disk_written_bytes, QUANTITY_MAX));
    json_set_integer(used, "net_sent", MIN(outcome->net_sent_bytes, QUANTITY_MAX));
    json_set_integer(used, "net_received", MIN(outcome->net_received_bytes, QUANTITY_MAX));
    json_set_integer(used, "vm_exits", MIN(outcome->exits, QUANTITY_MAX));
    json_object_set(used, "network", json_object_get(task->network.state, "grants"));
    return used;
}

json_t *result_describe_ending(const struct ending *ending)
{
    json_t *result = json_pack("{si ss ss*}", "exit", ending->status, "ended_by", ending->by,
                               "limit", ending->limit);
    if (strcmp(ending->by, "signal") == 0 || strcmp(ending->by, "interrupt") == 0)
        json_set_integer(result, "signal", (uint64_t)(ending->status - STATUS_SIGNAL_BASE));
    if (ending->message.text[0])
        json_set_text(result, "message", ending->message.text);
    return result;
}

json_t *result_describe(const struct task *task)
{
    json_t *result = result_describe_ending(&task->ending), *value;
    json_t *held_back_by = task->log.limits ? json_array() : NULL;
    const char *name;
    json_object_foreach (task->log.limits, name, value)
        json_array_append_new(held_back_by, json_string(name));
    json_object_update_new(result,
                           json_pack("{so* so ss* sO*}", "held_back_by", held_back_by, "used",
                                     describe_use(task), "checkpoint", task->checkpoint, "files",
                                     task->files.count ? task->files.report : NULL));
    return result;
}

static json_t *make_result(const struct task *task)
{
    const char *backend = backend_name();
    struct digest_text image = digest_format(&task->image.digest);
    json_t *result = json_pack("{si ss? ss sb}", "version", RESULT_VERSION, "image",
                               task->table.json ? image.text : NULL, "backend", backend, "hardware",
                               backend_is_hardware(backend));
    json_object_update_new(result, result_describe(task));
    if (task->log.id[0]) {
        json_set_text(result, "task", task->log.id);
        json_set_text(result, "log", task->log.audit.path);
        json_set_text(result, "log_head", digest_format(&task->log.audit.head).text);
    }
    return result;
}

bool result_write_receipt(struct task *task)
{
    if (task->receipt_fd < 0 || !task->log.id[0])
        return true;
    json_auto_t *facts = make_result(task);
    json_set_texts(facts, "args", task->args.items, task->args.count);
    return receipt_write(task->receipt_fd, facts, &task->error);
}

bool result_lap(struct task *task, const char *phase)
{
    if (task->laps) {
        uint64_t now = loop_now();
        json_set_integer(task->laps, phase, (now - task->lap) / 1000);
        task->lap = now;
    }
    return true;
}

static void say_phases(const char *process, json_t *phases)
{
    CLEANUP(buffer_free) struct buffer line = {0};
    const char *name;
    json_t *value;
    json_object_foreach (phases, name, value)
        buffer_printf(&line, " %s %.3f", name, json_number_value(value) / 1000);
    notice_say("%s, in ms:%s", process, line.data ?: " no phase ended");
}

/* The guest may have taken the monitor over, so a mark that is out of order is left out. */
static json_t *report_timings(struct task *task)
{
    static const char *const names[MONITOR_MARKS] = {"exec", "vm",    "jail", "wait",
                                                     "load", "guest", "rest"};
    result_lap(task, "teardown");
    const uint64_t *marks = task->monitor.answer.marks;
    json_t *phases = json_object();
    for (uint64_t i = 0, since = task->begun; i < MONITOR_MARKS; i++) {
        if (marks[i] >= since && marks[i] <= task->lap) {
            json_set_integer(phases, names[i], (marks[i] - since) / 1000);
            since = marks[i];
        }
    }
    say_phases("launcher", task->laps);
    say_phases("monitor", phases);
    return json_pack("{sO so}", "launcher", task->laps, "monitor", phases);
}

bool result_write(struct task *task)
{
    json_auto_t *timings = task->laps ? report_timings(task) : NULL;
    if (task->result_fd < 0)
        return true;
    json_auto_t *result = make_result(task);
    json_object_set(result, "timings", timings);
    return json_write_line(task->result_fd, result) ||
           fail_errno(&task->error, "cannot write the result to %s",
                      option_value(task->options, OPTION_RESULT));
}

int result_refuse_usage(const struct options *options, const struct error *error)
{
    /* In `cordon run --result task.yaml` the file is surely no place for a result. */
    struct task task;
    task_begin(&task,
               options->operands.count || options->rest.count ? options : &(struct options){0});
    task.error = *error;
    return task_finish(&task);
}
