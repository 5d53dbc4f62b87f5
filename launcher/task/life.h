/*
 * What every part of the launcher shares: the one loop, and whether the task has ended.
 *
 * The launcher has one thread. While a guest runs nothing may block it, because the loop is what
 * enforces the time limit. Code that has to wait turns the loop instead, and any such wait may end
 * with the task. A callback never turns the loop.
 */
#pragma once

#include "base/loop.h"
#include "launcher/task/ending.h"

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
