/* What the handlers that work inside a sandbox share: its user, its variables and its entries. */
#pragma once

#include "clients/serve/http/server.h"

/* Opens a call as the request's user. Relative paths start at that user's home. */
struct call *guest_open(struct exchange *exchange, struct shell_request request);
/* The same, and waits for its end. */
bool guest_ask(struct exchange *exchange, struct shell_request request);

/*
 * Starts a job with the sandbox's variables, and these over them. It takes the note. On success the
 * exchange's call is the job's.
 */
bool guest_start(struct exchange *exchange, struct shell_request request, json_t *variables,
                 json_t *note, uint64_t *pid);

/* A new object, which is E2B's EntryInfo; or NULL. `flags` are those of SHELL_STAT. */
json_t *guest_stat(struct exchange *exchange, const char *path, uint32_t flags);
/* The same for a SHELL_ENTRY, whose name starts at `folder`. That is "" for an absolute name. */
json_t *guest_entry(const struct call_event *event, const char *folder);
