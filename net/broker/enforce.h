/* Applies the task's allowance (policy/allowance.h) to requests, and logs what it decides. */
#pragma once

#include "net/broker/request.h"

/* Cuts every request and connection that is no longer allowed, but for `spared`, or NULL. */
void enforce_allowance(struct broker *broker, const struct request *spared);
/* To be run, with its struct route, when a grant's time is up. */
fiber_main enforce_expiry;

/* After a false, each of these has recorded the request's failure. */

/* Whether the allowance has room for the request. */
bool enforce_may_begin(struct request *request);
/* Counts it against its grant, and logs `record`, which it takes. After a true it may leave. */
bool enforce_admit(struct request *request, const char *event, json_t *record);
/* Counts bytes that are about to move. */
bool enforce_spend(struct request *request, size_t bytes);

/*
 * Ends a request that has failed, and logs why. Returns whether it counts as denied, which promises
 * that nothing has changed. `advice` is how to grant it, or NULL.
 */
bool enforce_log_failure(struct request *request, const char *advice);
