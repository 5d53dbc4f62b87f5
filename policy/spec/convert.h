/*
 * Turns a spec's document into JSON, by the schema. It reads each scalar as its key's type, fills
 * in defaults, and remembers where each value came from, so that a later check can name a line.
 */
#pragma once

#include <jansson.h>

#include "base/buffer.h"
#include "policy/spec/document.h"

struct conversion {
    struct buffer origins; /* for conversion_place. The caller frees it. */
    struct place where;    /* of a failure */
    struct error *error;
};

/* Returns a new value, or NULL. */
json_t *convert_spec(struct conversion *conversion, const struct node *root);

/* Line 1, column 1 for a value that no conversion made. */
struct place conversion_place(const struct conversion *conversion, const json_t *value);
