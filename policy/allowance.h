/* How much of its network grants a running task may still use: its band, revocations and budgets.
 */
#pragma once

#include "policy/table.h"

/* A tunnel or a WebSocket counts as a read. */
enum access {
    ACCESS_READ = 1,
    ACCESS_WRITE = 2,
    ACCESS_BOTH = ACCESS_READ | ACCESS_WRITE,
};

enum refusal {
    REFUSAL_NONE,
    REFUSAL_REVOKED,
    REFUSAL_EXPIRED,
    REFUSAL_NARROWED,
    REFUSAL_BAND,
    REFUSAL_REQUEST_BUDGET,
    REFUSAL_BYTE_BUDGET,
};

const char *refusal_text(enum refusal refusal);

struct allowance {
    const struct table *table;
    const struct band *band; /* NULL without bands */

    /* Sets of grants. The first two only ever shrink, and the last two only grow. */
    uint64_t may_read, may_write;
    uint64_t revoked, expired;

    uint64_t denials;
    uint64_t requests[TABLE_GRANTS_MAX];
    uint64_t bytes[TABLE_GRANTS_MAX];
};

/* Starts afresh if `state` is NULL. It knows grants and bands by name; false if they do not fit. */
bool allowance_init(struct allowance *allowance, const struct table *table, const json_t *state);
/* The `state` of net/launcher_protocol.h. */
json_t *allowance_save(const struct allowance *allowance);

/* Whether a request that has begun may go on. */
enum refusal allowance_check(const struct allowance *allowance, const struct grant *grant,
                             enum access access);
/* Whether one more may begin. */
enum refusal allowance_check_new(const struct allowance *allowance, const struct grant *grant,
                                 enum access access);
/* Call it straight after that yes, before anything else can run. */
void allowance_count_request(struct allowance *allowance, const struct grant *grant);
/* A refusal uses up what was left. */
enum refusal allowance_take_bytes(struct allowance *allowance, const struct grant *grant,
                                  uint64_t size);

/* Applies one of the spec's narrowings that is due and takes something away, or returns NULL. */
const struct narrowing *allowance_narrow(struct allowance *allowance);
/* The host's move, which cannot undo a narrowing. Returns why it was not made, or NULL. */
const char *allowance_set_band(struct allowance *allowance, const char *name);
