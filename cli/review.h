/* What `inspect` and `diff` read from a spec or an image. A spec is built, through the cache. */
#pragma once

#include "base/sha256.h"
#include "cli/options.h"
#include "image/image.h"
#include "policy/table.h"

struct review {
    struct image image; /* closed */
    struct table table;
    json_t *sources; /* a list of {kind, path, digest} */
};

/* With --image, `path` is its program, or NULL. Free the review even after a failure. */
bool review_load(struct review *review, const char *path, const struct options *options,
                 struct error *error);
void review_free(struct review *review);
