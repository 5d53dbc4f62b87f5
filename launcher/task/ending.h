/* How a task ended: the cause, the exit status and the last message (docs/commands.md). */
#pragma once

#include <jansson.h>

#include "devices/outcome.h"
#include "policy/quantity.h"
#include "policy/table.h"

enum ended_by {
    NOT_ENDED,
    ENDED_BY_EXIT,
    ENDED_BY_SIGNAL,
    ENDED_BY_LIMIT,
    ENDED_BY_REFUSAL, /* the guest was not started */
    ENDED_BY_FAILURE,
    ENDED_BY_CANNOT_RUN,
    ENDED_BY_MISSING,
    ENDED_BY_BROKEN_PIPE,
    ENDED_BY_INTERRUPT, /* a signal to cordon */
    ENDED_BY_STOP,      /* a control client */
};

/* {0} while the task has not ended. */
struct ending {
    enum ended_by by;
    int status;
    const char *limit;    /* its name, with ENDED_BY_LIMIT */
    struct error message; /* for stderr; may be empty */
};

struct ending ending_of_limit(const char *name, const struct measure *measure, uint64_t value);

/* What the monitor's outcome stands for, in a task with these limits and this program. */
struct ending ending_of_outcome(const struct outcome *outcome, const struct limits *limits,
                                const char *program);

/* Whether the program exited or died of a signal, and so was not cut short. */
bool ending_is_programs_own(const struct ending *ending);

/* A new object with exit, ended_by, and where they apply limit, signal and message. */
json_t *ending_describe(const struct ending *ending);
