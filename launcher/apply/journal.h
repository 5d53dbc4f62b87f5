/*
 * What has become of each write of a plan. It is kept in the user's state folder under the id of
 * the task that made the plan, so a copy of the plan, or one with a line taken out, shares it.
 */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "launcher/apply/format.h"
#include "launcher/apply/protocol.h"

struct mark {
    enum write_outcome outcome;
    unsigned status; /* the server's, from 100 to 999, if the write was applied or failed */
};

struct journal {
    int fd;
    uint16_t slots[PLAN_WRITES_MAX + 1]; /* as in the file */
};

/* Holds a lock until the process ends, so one plan is never applied twice at once. */
bool journal_open(struct journal *journal, const char *task, struct error *error);

/* Ids are from 1 to PLAN_WRITES_MAX. */
struct mark journal_get(const struct journal *journal, unsigned id);
/* The mark is on the disk when this returns true. */
bool journal_set(struct journal *journal, unsigned id, struct mark mark, struct error *error);
