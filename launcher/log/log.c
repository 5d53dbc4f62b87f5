#include "launcher/log/log.h"

#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "launcher/task/own_files.h"
#include "policy/keys.h"

#define LIMIT_NAMES_MAX 16 /* some names come from the broker, which may have been taken over */

/* The name has Unix seconds and not a date, because gmtime would read the time zone's file. */
static char *make_default_path(const char *id, struct error *error)
{
    CLEANUP(free_text) char *folder = state_folder("logs", error);
    if (!folder)
        return fail_null(error, "%s; or name the audit log with --log", error->text);
    return xasprintf("%s/%lld-%s.jsonl", folder, (long long)time(NULL), id);
}

bool log_open(struct task_log *log, const char *path, const struct files *files,
              struct error *error)
{
    uint8_t random[TASK_ID_BYTES];
    char id[sizeof log->id];
    random_fill(random, sizeof random);
    text_hex(id, random, sizeof random);

    CLEANUP(free_text) char *chosen = path ? xstrdup(path) : make_default_path(id, error);
    if (!chosen)
        return false;
    if (!own_file_check_place(chosen, files, error))
        return false;
    if (!audit_open(&log->audit, chosen, error))
        return false;

    memcpy(log->id, id, sizeof id);
    return true;
}

static void end_as_full(struct task_log *log, const struct error *error)
{
    struct ending ending = {
        .by = ENDED_BY_LIMIT, .status = STATUS_OTHER_LIMIT, .limit = "log", .message = *error};
    life_end(log->life, ending);
}

bool log_record(struct task_log *log, const char *event, json_t *fields, bool sync)
{
    if (!log_is_open(log)) {
        json_decref(fields);
        return true;
    }

    struct error error;
    bool has_fields = fields != NULL;
    bool written = audit_append(&log->audit, event, fields, &error);
    if (written && sync)
        written = audit_sync(&log->audit, &error);
    if (written)
        return true;

    /* A log that refuses a sound record, and is not broken, is full. */
    if (log->life->booted && has_fields && !log->audit.broken)
        end_as_full(log, &error);
    else
        life_fail(log->life, &error);
    return false;
}

static bool was_named(const struct task_log *log, const char *name)
{
    for (size_t i = 0; i < json_array_size(log->held_back_by); i++)
        if (strcmp(json_string_value(json_array_get(log->held_back_by, i)), name) == 0)
            return true;
    return false;
}

void log_limit(struct task_log *log, const char *name)
{
    if (was_named(log, name) || json_array_size(log->held_back_by) == LIMIT_NAMES_MAX)
        return;
    if (!log->held_back_by)
        log->held_back_by = json_array();
    json_array_append_new(log->held_back_by, json_string(name));

    log_record(log, "limit", json_pack("{ss}", "limit", name), false);
    CLEANUP(free_text) char *line = xasprintf("the task is held back by its %.64s limit", name);
    notices_show_always(log->notices, line);
}

bool log_finish(struct task_log *log, json_t *fields, struct error *error)
{
    if (log->notices->not_shown)
        notice_say("%" PRIu64 " more denials or errors are not shown here; "
                   "see `cordon log show %s`",
                   log->notices->not_shown, log->audit.path);

    /* A log that broke earlier has ended the task, and the operator already has that reason. */
    bool has_failed_before = log->audit.broken && !ending_is_programs_own(&log->life->ending);
    if (!log_is_open(log) || has_failed_before) {
        json_decref(fields);
        return true;
    }
    return audit_finish(&log->audit, fields, error);
}
