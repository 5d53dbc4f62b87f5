/* What both sets of tools tell the model in the host's own words. */
#pragma once

#include "clients/mcp/sandbox.h"

#define REPORT_GRANTS_WORDS                                                                        \
    "Says what the sandbox may do: its limits, its folders, the network endpoints with their "     \
    "read and write rules, and what has been used. All else is denied, and only the operator can " \
    "change that. Plain numbers are bytes or milliseconds."

/* Appends the grants as JSON, with their use so far if a task runs. */
void report_grants(struct buffer *said, struct sandbox *sandbox);

/* Appends the writes that a rollback could not undo, if there are any. */
void report_committed(struct buffer *said, const json_t *writes);
