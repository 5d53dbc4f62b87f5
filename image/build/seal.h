/* Writing the parts of an image that vouch for the rest, and checking a whole image. */
#pragma once

#include "image/build/progress.h"
#include "image/image.h"

/* Starts an image in an empty file. Afterwards image->offsets[IMAGE_ROOT] is the root's place. */
bool seal_begin(struct image *image, int fd, const struct buffer sections[IMAGE_ROOT],
                struct error *error);

/* Then one of these: write the hash tree of the root that is in place, or copy another's two. */
bool seal_hash_root(struct image *image, uint64_t root_size, struct progress *progress,
                    struct error *error);
bool seal_copy_root(struct image *image, const struct image *donor, struct error *error);

/* Last, writes the sections, which must have the same sizes as at the start, and the manifest. */
bool seal_finish(struct image *image, const struct buffer sections[IMAGE_ROOT],
                 struct error *error);

/* Checks every byte of an open image, padding too. */
bool seal_verify(const struct image *image, struct progress *progress, struct error *error);
