/* The lock file: an image's sources as JSON, with the digests of its table and of itself. */
#pragma once

#include "image/build/sources.h"

#define LOCK_SUFFIX   ".lock"
#define LOCK_SIZE_MAX (2 * IMAGE_SOURCES_MAX) /* the source list, indented */

/* Each gives a new object, or NULL. */
json_t *lock_parse(const struct buffer *text);
json_t *lock_of_image(const struct image *image, struct error *error);

/* The entry of this kind and path, or of any path for NULL. NULL if there is none. */
const json_t *lock_find(const json_t *lock, enum source_kind kind, const char *path);

/* Which sources a comparison leaves out, because cordon supplies them and no spec does. */
enum lock_leeway {
    LOCK_EXACT,
    LOCK_ANY_KERNEL,   /* the built-in one */
    LOCK_ANY_SUPPLIED, /* that, cordon's guest programs, and the base's user */
};

/* Says, a line each, how the sources differ from `then`, which is called `name`. Returns how many.
 */
size_t lock_compare_sources(const json_t *then, const json_t *now, enum lock_leeway leeway,
                            const char *name);

/* Says how two images differ, by their locks. */
void lock_explain(const json_t *then, const json_t *now, const char *name);

/*
 * `build --locked`: whether the image is the one that the lock file at `path` pins, or differs from
 * it only in the kernel that comes with cordon. It says what differs.
 */
bool lock_check(const json_t *locked, const struct image *image, const char *path,
                struct error *error);
