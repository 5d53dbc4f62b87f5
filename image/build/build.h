/* From a recipe to an image. */
#pragma once

#include "image/image.h"
#include "image/recipe.h"

#define BUILD_KERNEL_NAME "cordon-guest.elf"

struct built {
    struct image image;
    struct buffer stamps; /* empty if they would prove nothing */
    uint64_t stamp_count;
    bool has_root_key;
    struct digest root_key; /* for image/build/reuse.h */
};

/*
 * Writes the image into the empty file `fd`, using the open folder `scratch` for temporary files.
 * Returns 0, or the exit status for the error. Either way the result needs built_free.
 */
int build_image(const struct recipe *recipe, int fd, int scratch, struct built *built,
                struct error *error);
void built_free(struct built *built);
