/* A task's grants in plain words, for `inspect`, `diff` and the question of trust. */
#pragma once

#include "policy/table.h"

/* Appends one line, escaped, after `indent` spaces. */
void describe_line(struct buffer *out, int indent, const char *format, ...) PRINTF_LIKE(3);

/* Appends indented lines that say all that the grant allows, and what is broad about it. */
void describe_grant(struct buffer *out, const struct table *table, const struct grant *grant);

/* A new list of sentences: the ways in which the grant allows more than it may seem to. */
json_t *grant_warnings(const struct grant *grant);

/* An allocated sentence that says where the grant's credential goes, or NULL if it has none. */
char *describe_credential(const struct grant *grant);
