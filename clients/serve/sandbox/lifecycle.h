/* Starting, pausing, copying and ending sandboxes. fleet.h has the rules for their locks. */
#pragma once

#include "clients/serve/sandbox/fleet.h"

/*
 * Starts a sandbox with this record's template, image and settings, under a new id. It starts from
 * the record's checkpoint, if that has one.
 */
struct sandbox *sandbox_create(struct fleet *fleet, const struct record *wanted,
                               struct failure *failure);

/* Each of these fails with FAILURE_NOT_FOUND for a sandbox that has gone meanwhile. */

/* One that is paused already gives FAILURE_CONFLICT. */
bool sandbox_pause(struct sandbox *sandbox, struct failure *failure);
/* Resumes it if it is paused. It then has at least this long. */
bool sandbox_connect(struct sandbox *sandbox, int64_t timeout_ms, struct failure *failure);
bool sandbox_set_timeout(struct sandbox *sandbox, int64_t timeout_ms, struct failure *failure);
/* Takes its network grants away, for good. */
bool sandbox_go_offline(struct sandbox *sandbox, struct failure *failure);
/* It suits a snapshot too. */
bool sandbox_kill(struct sandbox *sandbox, struct failure *failure);

/* `copy` becomes its record, with a new checkpoint that the caller stores or removes. */
bool sandbox_copy(struct sandbox *sandbox, struct record *copy, struct failure *failure);
/* `name` may be "". */
struct sandbox *sandbox_snapshot(struct sandbox *sandbox, const char *name,
                                 struct failure *failure);

/* Starts to deal with each sandbox whose time is up, or that has ended by itself. */
void fleet_expire(struct fleet *fleet);
/* Pauses every sandbox that runs, and lets no other start. False if one was lost. */
bool fleet_close(struct fleet *fleet);
