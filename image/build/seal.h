/* Writing the parts of an image that vouch for the rest, and checking a whole image. */
#pragma once

#include "image/build/progress.h"
#include "image/image.h"

/* Starts an image in an empty file. Afterwards image->offsets[IMAGE_ROOT] is the root's place. */
bool seal_begin(struct image *image, int fd, const struct buffer sections[IMAGE_ROOT],
                struct error *error);

/* Once the root is in place, writes the sections (of the same sizes), the tree and the manifest. */
bool seal_finish(struct image *image, const struct buffer sections[IMAGE_ROOT], uint64_t root_size,
                 struct progress *progress, struct error *error);

/* Checks every byte of an open image, padding too. */
bool seal_verify(const struct image *image, struct progress *progress, struct error *error);
