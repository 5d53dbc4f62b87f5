/*
 * How much of its network grants a running task may still use: its band, revocations and budgets.
 * The functions that return text return NULL for yes, and otherwise the reason.
 */
#pragma once

#include "policy/table.h"

struct allowance {
    const struct table *table;
    const struct band *band;      /* NULL without bands */
    uint64_t may_read, may_write; /* sets of grants, which only ever shrink */
    uint64_t revoked, expired;
    uint64_t denials;
    uint64_t requests[TABLE_GRANTS_MAX];
    uint64_t bytes[TABLE_GRANTS_MAX];
};

/* Starts afresh if `state` is NULL. It knows grants and bands by name; false if they do not fit. */
bool allowance_init(struct allowance *allowance, const struct table *table, const json_t *state);

/* Whether a read or a write that has begun may go on. */
const char *allowance_check(const struct allowance *allowance, const struct grant *grant,
                            bool write);
/* Whether one more may begin. */
const char *allowance_check_new(const struct allowance *allowance, const struct grant *grant,
                                bool write);
/* Call it straight after that yes, before anything else can run. */
void allowance_count_request(struct allowance *allowance, const struct grant *grant);
/* A refusal uses up what was left. */
const char *allowance_take_bytes(struct allowance *allowance, const struct grant *grant,
                                 uint64_t size);

/* Applies one of the spec's narrowings that is due and takes something away, or returns NULL. */
const struct narrowing *allowance_narrow(struct allowance *allowance);
/* The host's move, which cannot undo a narrowing. */
const char *allowance_set_band(struct allowance *allowance, const char *name);

/* The `state` of net/launcher_protocol.h. */
json_t *allowance_save(const struct allowance *allowance);
