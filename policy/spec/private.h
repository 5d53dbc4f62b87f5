/* What is kept of a spec that has been read, for the files of this folder alone. */
#pragma once

#include "policy/spec.h"
#include "policy/spec/convert.h"

struct spec_private {
    json_t *json;
    struct conversion conversion;
};

/* The path under this key of one of the spec's objects, with its place. */
struct spec_path spec_path_at(const struct spec *spec, const json_t *object, const char *key);

/* As spec_blame, for the place that a value of the spec's JSON came from. */
bool spec_blame_value(const struct spec *spec, const json_t *value, struct error *error);
