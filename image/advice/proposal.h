/* The spec that a task would have needed. It is only text, for the operator to review. */
#pragma once

#include "image/advice/hints.h"
#include "policy/spec.h"
#include "policy/spec/document.h"

/* Adds to `spec`, whose image has this table, and appends it. protocol.h describes the facts. */
void proposal_make(struct buffer *out, struct node *spec, const struct table *table,
                   const struct hints *hints, const json_t *facts);
