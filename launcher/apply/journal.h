/*
 * What has become of each write of a plan. It is kept in the user's state folder under the id of
 * the task that made the plan, so a copy of the plan, or one with a line taken out, shares it.
 */
#pragma once

#include <stdint.h>

#include "launcher/apply/plan.h"

/* Any other state is the status that the server answered with. */
enum {
    WRITE_UNSENT = 0,
    WRITE_SENDING = 1, /* stored before its first byte leaves */
    WRITE_UNKNOWN = 2, /* it may have arrived, and the operator has been told so */
};

struct journal {
    int fd;
    uint16_t
        states[PLAN_WRITES_MAX + 1]; /* by id. The file is this array, and item 0 its version. */
};

/* Holds a lock until the process ends, so one plan is never applied twice at once. */
bool journal_open(struct journal *journal, const struct plan *plan, struct error *error);

/* The state is on the disk when this returns true. */
bool journal_set(struct journal *journal, json_int_t id, uint16_t state, struct error *error);
