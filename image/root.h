/* Reading an image's root file system, with every block checked against the image's hash tree. */
#pragma once

#include "image/image.h"

/* A reader of the root, with a fixed cache of checked tree blocks. Release it with free. */
struct image_root;
struct image_root *image_root_new(const struct image *image);

/*
 * Reads any range of the root, which has manifest.sections[IMAGE_ROOT].size bytes. Whole blocks go
 * straight to `out` and are checked there, so nothing else may use that memory during the call.
 * On failure `out` is zeroed, and the task has to end.
 */
bool image_root_read(struct image_root *root, void *out, size_t size, uint64_t offset,
                     struct error *error);
