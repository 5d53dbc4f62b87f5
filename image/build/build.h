/* From a recipe to an image. */
#pragma once

#include "image/image.h"
#include "image/recipe.h"

#define BUILD_KERNEL_NAME "cordon-guest.elf"
#define BUILD_LOCK_SUFFIX ".lock"

struct built {
    struct image image;
    struct buffer stamps; /* for the caller to free; empty if they would prove nothing */
    uint64_t stamp_count;
};

/*
 * Writes the image into the empty file `fd`, using the open folder `scratch` for temporary files.
 * Returns 0, or the exit status for the error.
 */
int build_image(const struct recipe *recipe, int fd, int scratch, struct built *built,
                struct error *error);
