/* The sources that --secret names. Values go to the broker, and nowhere else. */
#pragma once

#include "cli/task/job.h"

struct task;

struct secret {
    struct task *task;
    const struct grant *grant;
    const char *source;
    struct buffer value; /* until it is sent */
    int64_t expires;     /* Unix seconds, or 0 */
    bool sent;
    bool failing; /* the last renewal failed, and the user has been told */
    struct job job;
    struct watch renewal;
    uint64_t renew_at; /* nanoseconds of Unix time */
};

struct secrets {
    struct secret *list;
    size_t count;
};

/* Matches sources to grants, reads variables and files, and drops the variables. May block. */
bool secrets_open(struct task *task);

/* Sends what was read, and starts the commands. A first failure of one ends the task. */
bool secrets_start(struct task *task);
bool secrets_all_sent(const struct task *task);

void secrets_stop(struct task *task);
