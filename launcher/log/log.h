/*
 * A running task's audit log (docs/audit.md). policy/audit.h writes the records. This adds what
 * follows for the task: one whose record cannot be written is ended, so nothing happens unlogged.
 */
#pragma once

#include "launcher/files/files.h"
#include "launcher/log/notices.h"
#include "launcher/task/life.h"
#include "policy/audit.h"

#define TASK_ID_BYTES 16

struct task_log {
    struct life *life;
    struct notices *notices;

    struct audit audit;
    char id[2 * TASK_ID_BYTES + 1]; /* the task's, in hexadecimal; empty if it has no log */
    json_t *held_back_by;           /* an array of the limits that were named, or NULL */
};

static inline bool log_is_open(const struct task_log *log)
{
    return log->id[0] != '\0';
}

/*
 * Opens the log at `path`, or with NULL a new one in the user's state folder, and gives the task
 * its id. The log must lie outside the writable bindings of `files`.
 */
bool log_open(struct task_log *log, const char *path, const struct files *files,
              struct error *error);

/* Takes the reference to `fields`. Without a log it does nothing. A failure ends the task. */
bool log_record(struct task_log *log, const char *event, json_t *fields, bool sync);

/* Names a limit that was reached and does not end the task, once, here and on stderr. */
void log_limit(struct task_log *log, const char *name);

/* Writes the last record, and takes the reference to its fields. */
bool log_finish(struct task_log *log, json_t *fields, struct error *error);
