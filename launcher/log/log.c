/* What a task's operator is told while it runs: the audit log, and notices on stderr. */
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "launcher/task/task.h"
#include "policy/keys.h"
#include "vmm/backend.h"

#define NOTICES_MAX     20
#define NOTICE_SIZE_MAX 4096
#define LIMIT_NAMES_MAX 16

static void set_words(json_t *record, const char *name, const struct words *words)
{
    if (words->count)
        json_set_texts(record, name, words->items, words->count);
}

static json_t *describe_start(const struct task *task)
{
    json_t *record =
        json_pack("{ss ss ss sO sO* ss*}", "task", task->log.id, "image",
                  digest_format(&task->image.digest).text, "backend", backend_name(), "table",
                  task->table.json, "files", task->files.report, "checkpoint", task->checkpoint);
    set_words(record, "args", &task->args);
    set_words(record, "env", &task->options->given[OPTION_ENV]);
    set_words(record, "limits", &task->options->given[OPTION_LIMIT]);
    set_words(record, "without", &task->options->given[OPTION_WITHOUT]);
    return record;
}

bool log_start(struct task *task)
{
    const char *named = option_value(task->options, OPTION_LOG);
    if (!named && !task->networked && !option_value(task->options, OPTION_RECEIPT))
        return true;
    CLEANUP(free_text) char *folder = named ? NULL : state_folder("logs", &task->error);
    if (!named && !folder)
        return fail(&task->error, "%s; or name the audit log with --log", task->error.text);
    char random[sizeof task->log.id / 2], id[sizeof task->log.id];
    random_fill(random, sizeof random);
    text_hex(id, random, sizeof random);
    /* gmtime would read the time zone's file. */
    CLEANUP(free_text)
    char *path =
        named ? xstrdup(named) : xasprintf("%s/%lld-%s.jsonl", folder, (long long)time(NULL), id);
    if (!task_check_own_file(task, path) || !audit_open(&task->log.audit, path, &task->error))
        return false;
    memcpy(task->log.id, id, sizeof id);
    return log_record(task, "start", describe_start(task), false);
}

bool log_record(struct task *task, const char *event, json_t *fields, bool sync)
{
    struct audit *audit = &task->log.audit;
    if (!task->log.id[0])
        json_decref(fields);
    if (!task->log.id[0] || (audit_append(audit, event, fields, &task->error) &&
                             (!sync || audit_sync(audit, &task->error))))
        return true;
    /* A log that refuses a record, and is not broken, is full. */
    if (task->booted && fields && !audit->broken)
        task_end(task, (struct ending){"limit", STATUS_OTHER_LIMIT, "log", task->error});
    return task_fail(task);
}

bool log_finish(struct task *task)
{
    struct task_log *log = &task->log;
    if (log->untold)
        notice_say("%llu more denials or errors are not shown here; see `cordon log show %s`",
                   (unsigned long long)log->untold, log->audit.path);
    /* A log that broke earlier has ended the task, and the user has that reason. */
    return !log->id[0] || (log->audit.broken && !result_is_programs_own(&task->ending)) ||
           audit_finish(&log->audit, result_describe(task), &task->error);
}

/* Adds to a set, which is an object's keys. False if the member is there, or the set is full. */
static bool add_to_set(json_t **set, const char *member, size_t most)
{
    *set = *set ?: json_object();
    return json_object_size(*set) < most && !json_object_get(*set, member) &&
           json_object_set_new_nocheck(*set, member, json_true()) == 0;
}

void log_limit(struct task *task, const char *name)
{
    if (!add_to_set(&task->log.limits, name, LIMIT_NAMES_MAX))
        return;
    log_record(task, "limit", json_pack("{ss}", "limit", name), false);
    buffer_printf(&task->log.waiting, "the task is held back by its %.64s limit\n", name);
    log_flush_notices(task);
}

void log_notice(struct task *task, const char *lines)
{
    if (!task->log.muted && add_to_set(&task->log.told, lines, NOTICES_MAX))
        buffer_printf(&task->log.waiting, "%.*s\n", NOTICE_SIZE_MAX, lines);
    else
        task->log.untold++;
    log_flush_notices(task);
}

/* After one failure nothing more is tried, since each try would stall the loop again. */
void log_flush_notices(struct task *task)
{
    struct task_log *log = &task->log;
    if (task->terminal.lent)
        return;
    for (char *rest = log->waiting.data, *line; !log->muted && (line = strsep(&rest, "\n"));)
        log->muted = *line && !notice_say("%s", line);
    buffer_free(&log->waiting);
}

static void interrupt(int number)
{
    (void)number;
}

/*
 * The descriptor's flags are shared with other processes, so it cannot be made non-blocking. An
 * alarm interrupts the write instead. The alarm repeats, in case the first comes too soon.
 */
static ssize_t write_or_give_up(int fd, const void *bytes, size_t size)
{
    struct sigaction old_action;
    sigset_t alarm = {0}, old_mask;
    sigaddset(&alarm, SIGALRM);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt}, &old_action);
    sigprocmask(SIG_UNBLOCK, &alarm, &old_mask);
    setitimer(ITIMER_REAL, &(struct itimerval){{.tv_sec = 1}, {.tv_sec = 1}}, NULL);

    ssize_t written;
    do
        written = write(fd, bytes, size);
    while (written < 0 && errno == EAGAIN && poll(&(struct pollfd){fd, POLLOUT, 0}, 1, -1) > 0);

    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    sigprocmask(SIG_SETMASK, &old_mask, NULL);
    sigaction(SIGALRM, &old_action, NULL);
    return written;
}

bool notice_write(int fd, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        sigset_t pending;
        if (done && sigpending(&pending) == 0 &&
            (sigismember(&pending, SIGINT) || sigismember(&pending, SIGQUIT)))
            return false;
        ssize_t written = write_or_give_up(fd, (const char *)bytes + done, size - done);
        if (written <= 0)
            return false;
        done += (size_t)written;
    }
    return true;
}
