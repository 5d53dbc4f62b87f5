/*
 * What one capability table allows that another does not. It errs on one side only: what it cannot
 * show to be covered, it reports.
 */
#pragma once

#include "policy/table.h"

/* Appends a line, escaped, for each widening, and nothing if there is none. */
void describe_widenings(struct buffer *out, const struct table *old, const struct table *new);
