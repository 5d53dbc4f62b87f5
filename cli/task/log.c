#include "cli/task/log.h"

#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/task/task.h"
#include "policy/keys.h"
#include "vmm/backend.h"

#define NOTICE_SIZE_MAX 4096

static char *default_path(struct task *task)
{
    char *folder = state_folder("logs", &task->error);
    if (!folder) {
        error_set(&task->error, false, "%s; or name the audit log with --log", task->error.text);
        return NULL;
    }
    /* gmtime would read the time zone's file. */
    char *path = xasprintf("%s/%lld-%s.jsonl", folder, (long long)time(NULL), task->log.task_id);
    free(folder);
    return path;
}

static void set_words(json_t *record, const char *name, const struct words *words)
{
    if (words->count)
        json_set_texts(record, name, words->items, words->count);
}

static json_t *describe_start(const struct task *task)
{
    const struct options *options = task->options;
    json_t *record = json_pack("{ss ss ss sO so}", "task", task->log.task_id, "image",
                               digest_format(&task->image.digest).text, "backend", backend_name(),
                               "table", task->table.json, "files", files_report(&task->files));
    if (task->checkpoint)
        json_set_text(record, "checkpoint", task->checkpoint);
    set_words(record, "args", &task->args);
    set_words(record, "env", &options->given[OPTION_ENV]);
    set_words(record, "limits", &options->given[OPTION_LIMIT]);
    set_words(record, "without", &options->given[OPTION_WITHOUT]);
    return record;
}

bool log_start(struct task *task)
{
    struct task_log *log = &task->log;
    const char *named = option_value(task->options, OPTION_LOG);
    if (!named && !task_has_network(task) && !option_value(task->options, OPTION_RECEIPT))
        return true;
    uint8_t id[sizeof log->task_id / 2];
    if (getrandom(id, sizeof id, 0) != sizeof id)
        return fail_errno(&task->error, "cannot get random bytes");
    text_hex(log->task_id, id, sizeof id);

    char *path = named ? xstrdup(named) : default_path(task);
    log->open =
        path && task_check_own_file(task, path) && audit_open(&log->audit, path, &task->error);
    free(path);
    return log->open && log_record(task, "start", describe_start(task), false);
}

bool log_record(struct task *task, const char *event, json_t *fields, bool sync)
{
    struct audit *audit = &task->log.audit;
    if (!task->log.open) {
        json_decref(fields);
        return true;
    }
    if (audit_append(audit, event, fields, &task->error) &&
        (!sync || audit_sync(audit, &task->error)))
        return true;
    task_fail(task);
    return false;
}

void log_flush_notices(struct task *task)
{
    struct task_log *log = &task->log;
    if (task->terminal.lent)
        return;
    if (!notice_write(STDERR_FILENO, log->waiting.data, log->waiting.size))
        log->told_count = LOG_NOTICES_MAX; /* each further try would stall the loop again */
    buffer_free(&log->waiting);
}

void log_notice(struct task *task, const char *lines)
{
    struct task_log *log = &task->log;
    struct digest digest = sha256_of(lines, strlen(lines));
    bool fresh = log->told_count < LOG_NOTICES_MAX;
    for (size_t i = 0; i < log->told_count; i++)
        fresh = fresh && !digest_equal(&log->told[i], &digest);
    if (!fresh) {
        log->untold++;
        return;
    }
    log->told[log->told_count++] = digest;
    const char *end = lines + strnlen(lines, NOTICE_SIZE_MAX);
    for (const char *line = lines; line < end;) {
        size_t length = MIN(strcspn(line, "\n"), (size_t)(end - line));
        notice_format(&log->waiting, line, length);
        line += length + 1;
    }
    log_flush_notices(task);
}

bool log_finish(struct task *task)
{
    struct task_log *log = &task->log;
    if (!log->open)
        return true;
    if (log->untold)
        notice_say("%llu more denials or errors are not shown here; see `cordon log show %s`",
                   (unsigned long long)log->untold, log->audit.path);
    /* A log that broke earlier has ended the task, and the user has that reason. */
    return (log->audit.broken && task->ending.by != ENDED_BY_EXIT &&
            task->ending.by != ENDED_BY_SIGNAL) ||
           audit_finish(&log->audit, result_describe(task), &task->error);
}
