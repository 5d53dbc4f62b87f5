/* Whether an image that an earlier cordon built is still what its spec describes. */
#pragma once

#include "image/image.h"

/*
 * True if the two differ only in what cordon supplies and no spec says: its kernel, its own guest
 * programs, and how much of a base's owners and user it keeps. It says what else differs, and calls
 * the earlier image `name`. Both images must be the user's own.
 */
bool compare_images(const struct image *earlier, const struct image *fresh, const char *name,
                    struct error *error);
