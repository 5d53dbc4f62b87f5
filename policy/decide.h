/*
 * What a grant says of one request: that it is a read, a write, or denied. These functions do no
 * I/O and keep no state. allowance.h holds what changes as a task runs.
 */
#pragma once

#include "policy/question.h"
#include "policy/table.h"

/* The reason for a denial goes in `reason`. */
struct decision decide_request(const struct grant *grant, const struct question *question,
                               struct error *reason);

/* The names of the fields in a body that set the method, followed by a NULL. */
extern const char *const override_fields[];

/*
 * Whether the body of an allowed request has to be searched for override_fields. The
 * caller does that, since a body may stream.
 */
bool decide_must_search_body(const struct question *question, const struct decision *decision);

/* Returns why a dry run of this write, whose body has been read, might be real. Otherwise NULL. */
const char *decide_dry_run(const struct question *question, const struct decision *decision);
