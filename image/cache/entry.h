/*
 * An entry in the cache of images. A recipe's digest is the key to two files: the image, and the
 * stamps of all that its build looked at (image/stamps.h). They are a hit if every stamp holds.
 * Anything else, damage included, is a miss.
 */
#pragma once

#include "base/sha256.h"
#include "image/recipe.h"

#define CACHE_FOLDER        "images"
#define CACHE_IMAGE_SUFFIX  ".image"
#define CACHE_STAMPS_SUFFIX ".stamps"

/* `builder` is the path of cordon-build, so that each installation has its own entries. */
struct digest entry_key(const struct recipe *recipe, const char *builder);

/* Returns a read-only descriptor of the image, or -1 for a miss. `cache` may be -1. */
int entry_open(int cache, const struct digest *key);
