/*
 * What every part of the launcher shares: the one loop, and whether the task has ended.
 *
 * The launcher has one thread. While a guest runs nothing may block it, because the loop is what
 * enforces the time limit. Code that has to wait turns the loop instead, and any such wait may end
 * with the task. A callback never turns the loop.
 */
#pragma once

#include <jansson.h>

#include "base/loop.h"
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

/* The cause, the exit status and the last message (docs/commands.md). {0} until the task ends. */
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

struct life {
    struct loop loop;
    struct ending ending;
    bool booted; /* the monitor has been given the task */
};

static inline bool life_has_ended(const struct life *life)
{
    return life->ending.by != NOT_ENDED;
}

/* Turns the loop once, unless the task has ended. Returns whether it goes on. */
bool life_turn(struct life *life);
/* Turns it until the flag is set. Returns whether the task goes on. */
bool life_await(struct life *life, const bool *flag);

/* The first ending stands, and later ones are ignored. */
void life_end(struct life *life, struct ending ending);
/* Ends the task as cordon's own failure, or as a refusal if the guest has not booted. */
void life_fail(struct life *life, const struct error *error);
