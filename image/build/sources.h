/* What an image was built from: the list inside it, and the lock file beside its spec. */
#pragma once

#include <jansson.h>

#include "image/build/pool.h"
#include "image/image.h"
#include "image/tree_edit.h"

/* The digest of a lone file is that of its bytes. A folder's covers the list of its members. */
struct source {
    const char *kind;            /* program, file, folder, library, base, ca or kernel */
    const char *path;            /* as the spec gives it; for a library, its path in the image */
    const struct digest *digest; /* a lone file's; it may be filled in later */
    struct source_member *first, *last;
};

struct source_member {
    const char *name; /* from the folder */
    mode_t mode;
    const char *target;          /* a link's */
    const struct digest *digest; /* a regular file's */
    struct source_member *next;
};

void source_add_member(struct pool *pool, struct source *source, struct source_member member);

/* Appends the IMAGE_SOURCES section, whose size does not depend on the digests' values. */
void sources_encode(const struct list *sources, struct buffer *out);

/* The lock file's JSON: an image's sources, with the digests of its table and of itself. */
json_t *lock_of_image(const struct image *image, struct error *error);

/* Says, a line each, how `now` differs from `then`, which is called `name`. True if it does not. */
bool lock_compare(const json_t *then, const json_t *now, const char *name);
