/* A spec's `base`: a root tar, an OCI layout or a `docker save` archive, put on the stage. */
#pragma once

#include "image/build/stage.h"
#include "policy/table.h"

/* What a container image says about running it. All is empty for a root tar. */
struct base_defaults {
    struct strings entrypoint, command, env;
    const char *workdir;
};

/* The stage must be empty. `name` is the path as the spec gives it, and `scratch` a folder. */
bool base_add(struct stage *stage, const char *path, const char *name, int scratch,
              struct base_defaults *defaults, struct error *error);
