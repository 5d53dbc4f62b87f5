/* Sends a held write in its rule's dry-run form, when the approver asks. */
#pragma once

#include "net/broker/request.h"

/* Why the write can have no dry run, or NULL. */
const char *dry_run_refusal(const struct request *request);

/* Answers the launcher's order. The write is still held afterwards, unless it has been cut. */
void dry_run_perform(struct request *request, const json_t *order);
