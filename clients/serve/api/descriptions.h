/* Sandboxes and snapshots as E2B's API describes them. Each function returns a new object. */
#pragma once

#include "clients/serve/http/server.h"

/* What `getInfo` and `list` show. The fleet's lock must be held. */
json_t *sandbox_information(const struct sandbox *sandbox);
json_t *snapshot_information(const struct record *record);

/* What a client needs to use it: its id, its domain and its tokens. */
json_t *sandbox_access(const struct server *server, struct sandbox *sandbox);

/* The sandbox that the route's argument names. Sets the exchange's `sandbox`. */
bool find_named_sandbox(struct exchange *exchange);

/* The template of this name, or for the names that clients use by default, the first. */
const struct template *find_requested_template(const struct fleet *fleet, const char *name);
