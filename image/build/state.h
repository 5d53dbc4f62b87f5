/* One build, as its steps share it. image/build/build.c puts them in order. */
#pragma once

#include "image/base/base.h"
#include "image/build/user.h"
#include "image/recipe.h"
#include "policy/spec.h"

struct build {
    const struct recipe *recipe;
    const char *folder; /* the spec's */
    struct spec spec;
    struct stage stage;
    struct error *error;

    struct base_request base_request;
    struct base_defaults base; /* zeros without one */

    const char *program; /* as the spec or the base names it */
    struct user user;    /* zeros for root */
    struct spec_resolved resolved;
    struct table table; /* zeros until the program is added */
};

/* The host's path for one that the spec gives. */
static inline const char *build_host_path(struct build *build, const char *path)
{
    return path_join(&build->stage.pool, build->folder, path);
}

/* Says where in the spec the error arose, unless cordon wrote the spec itself. It is false. */
static inline bool build_blame(const struct build *build, const struct spec_path *where)
{
    if (build->recipe->kind == RECIPE_SPEC)
        spec_blame(&build->spec, where, build->error);
    return false;
}
