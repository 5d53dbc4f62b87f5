/*
 * From what the user named to an open image. A spec is built by cordon-build, through a cache
 * whose hits need no other process.
 */
#pragma once

#include "image/image.h"

struct image_request {
    const char *path;           /* a spec or an image, told apart by content; or NULL, and then */
    const char *program;        /* a bare program, to run under the spec that `init` would print */
    const char *const *sources; /* --source */
    size_t source_count;
    const struct digest *digest; /* --digest, or NULL */
};

/*
 * Returns 0 with image->fd open, read-only and close-on-exec. Otherwise returns the exit status:
 * STATUS_MISSING or STATUS_CANNOT_RUN when the fault is the program's, or else STATUS_REFUSED.
 */
int cache_open_image(const struct image_request *request, struct image *image, struct error *error);

/* Opens the owner-only folder `name` in the user's cache, making it if need be. -1 on failure. */
int cache_open_folder(const char *name, struct error *error);
