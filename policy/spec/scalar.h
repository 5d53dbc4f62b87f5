/* A scalar of a spec, read as the type that its key has. */
#pragma once

#include <jansson.h>

#include "policy/spec/schema.h"

/* Returns a new value, or NULL. `name` is how an error speaks of the scalar. */
json_t *scalar_convert(const char *text, const struct type *type, const char *name,
                       struct error *error);

/* Allocates the path as absolute, without "." or repeated slashes. NULL if it holds "..". */
char *guest_path_normal(const char *path);
