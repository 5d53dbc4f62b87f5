/* Advice for a key that is not known where it stands. */
#pragma once

#include "policy/spec/schema.h"

/* Appends what to do about `name` in a record. For a choice it may have nothing to say. */
void suggest_key(struct buffer *out, const struct type *type, const char *name);
