/* Advice for a key that is not known where it stands. */
#pragma once

#include "policy/spec/schema.h"

/* Appends what to do about `name` in a mapping of this type, a record or a choice. */
void suggest_key(struct buffer *out, const struct type *type, const char *name);
