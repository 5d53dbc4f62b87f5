#include "cli/task/result.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/status.h"
#include "cli/builder.h"
#include "cli/task/task.h"
#include "policy/quantity.h"
#include "vmm/backend.h"

#define RESULT_VERSION 1

static const char *const ending_names[] = {
    [ENDED_BY_EXIT] = "exit",
    [ENDED_BY_SIGNAL] = "signal",
    [ENDED_BY_LIMIT] = "limit",
    [ENDED_BY_MISSING] = "missing",
    [ENDED_BY_CANNOT_RUN] = "cannot_run",
    [ENDED_BY_REFUSAL] = "refused",
    [ENDED_BY_FAILURE] = "failed",
    [ENDED_BY_BROKEN_PIPE] = "broken_pipe",
    [ENDED_BY_INTERRUPT] = "interrupt",
    [ENDED_BY_STOP] = "stop",
};

static bool is_file(const char *path, const struct stat *file)
{
    struct stat other;
    return path && stat(path, &other) == 0 && other.st_dev == file->st_dev &&
           other.st_ino == file->st_ino;
}

bool result_check_spare(const struct options *options, enum option option, struct error *error)
{
    static const enum option files[] = {OPTION_RESULT, OPTION_RECEIPT, OPTION_LOG,
                                        OPTION_PLAN,   OPTION_FROM,    OPTION_APPROVER};
    const char *path = option_value(options, option);
    struct stat file;
    if (stat(path, &file) != 0 || !S_ISREG(file.st_mode))
        return true;
    bool needed = false;
    for (size_t i = 0; i < options->operands.count; i++)
        needed |= is_file(options->operands.items[i], &file);
    for (size_t i = 0; i < ARRAY_COUNT(files); i++)
        needed |= files[i] != option && is_file(option_value(options, files[i]), &file);
    return !needed || fail(error, "%s would be overwritten, and this command also uses it", path);
}

bool result_open(const struct options *options, int *fd, struct error *error)
{
    const char *path = option_value(options, OPTION_RESULT);
    if (!path)
        return true;
    if (!result_check_spare(options, OPTION_RESULT, error))
        return false;
    *fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_NOCTTY | O_CLOEXEC, 0666);
    return *fd >= 0 || fail_errno(error, "cannot write the result to %s", path);
}

struct ending result_of_limit(const char *name, const char *value)
{
    bool is_time = strcmp(name, "time") == 0 || strcmp(name, "cpu_time") == 0;
    int status = is_time ? STATUS_TIME_LIMIT : STATUS_OTHER_LIMIT;
    struct ending ending = {.by = ENDED_BY_LIMIT, .status = status, .limit = name};
    error_set(&ending.message, false, "the task reached its %s limit of %s (limits.%s in the spec)",
              name, value, name);
    return ending;
}

struct ending result_of_monitor(const struct task *task)
{
    const struct outcome *outcome = &task->monitor.outcome;
    int code = (int)outcome->code;
    struct ending ending = {.by = ENDED_BY_FAILURE, .status = STATUS_REFUSED};
    switch (outcome->kind) {
    case OUTCOME_EXITED:
        return (struct ending){.by = ENDED_BY_EXIT, .status = code & 0xff};
    case OUTCOME_SIGNALED:
        return (struct ending){.by = ENDED_BY_SIGNAL, .status = STATUS_SIGNAL_BASE | (code & 0x7f)};
    case OUTCOME_BROKEN_PIPE:
        return (struct ending){.by = ENDED_BY_BROKEN_PIPE, .status = STATUS_SIGNAL_BASE + SIGPIPE};
    case OUTCOME_OUT_OF_MEMORY:
        return result_of_limit("memory", size_format(task->limits.memory).text);
    case OUTCOME_OUTPUT_LIMIT:
        return result_of_limit("output", size_format(task->limits.output).text);
    case OUTCOME_MISSING:
        ending = (struct ending){.by = ENDED_BY_MISSING, .status = STATUS_MISSING};
        error_set(&ending.message, false, "%s, or its interpreter, is not in the image",
                  task->table.program);
        return ending;
    case OUTCOME_CANNOT_RUN:
        ending = (struct ending){.by = ENDED_BY_CANNOT_RUN, .status = STATUS_CANNOT_RUN};
        error_set(&ending.message, false, "%s cannot be run", task->table.program);
        return ending;
    default:
        error_set(&ending.message, false, "%s", outcome->reason);
        return ending;
    }
}

static json_int_t ms_of(struct timeval time)
{
    return time.tv_sec * 1000 + time.tv_usec / 1000;
}

static json_t *describe_use(const struct task *task)
{
    const struct outcome *outcome = &task->monitor.outcome;
    const struct rusage *usage = &task->monitor.usage;
    const struct {
        const char *name;
        uint64_t value;
    } counts[] = {
        {"time_ms", task_time_used(task) / NS_PER_MS},
        {"cpu_ms", (uint64_t)(ms_of(usage->ru_utime) + ms_of(usage->ru_stime)) +
                       task->network.cpu_ns / NS_PER_MS},
        {"memory", (uint64_t)usage->ru_maxrss * KIB},
        {"output", outcome->output_bytes},
        {"disk_read", outcome->disk_read_bytes},
        {"disk_written", outcome->disk_written_bytes},
        {"net_sent", outcome->net_sent_bytes},
        {"net_received", outcome->net_received_bytes},
        {"vm_exits", outcome->exits},
    };
    json_t *used = json_object();
    for (size_t i = 0; i < ARRAY_COUNT(counts); i++)
        json_object_set_new(used, counts[i].name,
                            json_integer((json_int_t)MIN(counts[i].value, QUANTITY_MAX)));
    json_t *grants = json_object_get(task->network.state, "grants");
    if (grants)
        json_object_set(used, "network", grants);
    return used;
}

json_t *result_describe_ending(const struct ending *ending)
{
    json_t *result = json_pack("{si ss ss*}", "exit", ending->status, "ended_by",
                               ending_names[ending->by], "limit", ending->limit);
    if (ending->by == ENDED_BY_SIGNAL || ending->by == ENDED_BY_INTERRUPT)
        json_object_set_new(result, "signal", json_integer(ending->status - STATUS_SIGNAL_BASE));
    if (ending->message.text[0])
        json_set_text(result, "message", ending->message.text);
    return result;
}

json_t *result_describe(const struct task *task)
{
    json_t *result = result_describe_ending(&task->ending);
    json_object_set_new(result, "used", describe_use(task));
    if (task->checkpoint)
        json_set_text(result, "checkpoint", task->checkpoint);
    if (task->files.count)
        json_object_set_new(result, "files", files_report(&task->files));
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
    if (task->log.open) {
        json_set_text(result, "task", task->log.task_id);
        json_set_text(result, "log", task->log.audit.path);
        json_set_text(result, "log_head", digest_format(&task->log.audit.head).text);
    }
    return result;
}

bool result_write_receipt(const struct task *task, struct error *error)
{
    if (task->receipt_fd < 0 || !task->log.open)
        return true;
    json_t *facts = make_result(task);
    json_set_texts(facts, "args", task->args.items, task->args.count);
    bool written = receipt_write(task->receipt_fd, facts, error);
    json_decref(facts);
    return written;
}

bool result_write(const struct task *task, struct error *error)
{
    if (task->result_fd < 0)
        return true;
    json_t *result = make_result(task);
    bool written = json_write_line(task->result_fd, result) ||
                   fail_errno(error, "cannot write the result to %s",
                              option_value(task->options, OPTION_RESULT));
    json_decref(result);
    return written;
}

int result_refuse_usage(const struct options *options, const struct error *error)
{
    /* In `cordon run --result task.yaml` the file is surely no place for a result. */
    if (!options->operands.count && !options->rest.count) {
        say("%s", error->text);
        return STATUS_REFUSED;
    }
    struct task task;
    task_begin(&task, options);
    task.error = *error;
    return task_finish(&task);
}
