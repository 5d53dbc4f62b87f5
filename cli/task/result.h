/* How a task ended: its exit status, its last message, and the file that --result names. */
#pragma once

#include <jansson.h>

#include "cli/options.h"

struct task;

enum ended_by {
    ENDED_BY_NOTHING,
    ENDED_BY_EXIT, /* these two are the program's own doing */
    ENDED_BY_SIGNAL,
    ENDED_BY_LIMIT,
    ENDED_BY_MISSING,
    ENDED_BY_CANNOT_RUN,
    ENDED_BY_REFUSAL, /* before the guest started */
    ENDED_BY_FAILURE,
    ENDED_BY_BROKEN_PIPE,
    ENDED_BY_INTERRUPT, /* a signal to cordon */
    ENDED_BY_STOP,      /* the control protocol */
};

struct ending {
    enum ended_by by;
    int status;
    const char *limit;
    struct error message; /* for stderr; may be empty */
};

/* Refuses to overwrite the option's file if the command line has another use for it. */
bool result_check_spare(const struct options *options, enum option option, struct error *error);

/* Opens and empties the file, so that a bad path is found at once, and no old result remains. */
bool result_open(const struct options *options, int *fd, struct error *error);

/* The ending that the monitor's outcome stands for. */
struct ending result_of_monitor(const struct task *task);
struct ending result_of_limit(const char *name, const char *value);

/* A new object with exit, ended_by, and where they apply limit, signal and message. */
json_t *result_describe_ending(const struct ending *ending);
/* A new object with the members that the result shares with the log's last record. */
json_t *result_describe(const struct task *task);

bool result_write_receipt(const struct task *task, struct error *error);
bool result_write(const struct task *task, struct error *error);

/* Reports a bad command line, to --result too, and returns the exit status. */
int result_refuse_usage(const struct options *options, const struct error *error);
