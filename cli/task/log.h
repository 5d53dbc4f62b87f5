/* A task's audit log, and the denials that are repeated from it on stderr. */
#pragma once

#include "base/buffer.h"
#include "policy/audit.h"

#define LOG_NOTICES_MAX 20

struct task;

struct task_log {
    bool open;
    struct audit audit;
    char task_id[33];

    struct digest told[LOG_NOTICES_MAX]; /* so that a repeat is not shown */
    size_t told_count;
    uint64_t untold;
    struct buffer waiting; /* notices that a prompt holds back */
};

/* Opens the log, if an option or a network grant calls for one, and writes its first record. */
bool log_start(struct task *task);

/* Takes the reference to `fields`. Without a log it does nothing. A failure ends the task. */
bool log_record(struct task *task, const char *event, json_t *fields, bool sync);

/* Shows these lines on stderr as soon as no prompt is up, unless it is a repeat or one too many. */
void log_notice(struct task *task, const char *lines);
void log_flush_notices(struct task *task);

/* Writes the last record. */
bool log_finish(struct task *task);
