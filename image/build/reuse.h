/*
 * Reusing a root that has been built. A new command or grant on the same base changes only the
 * table, so the root and its hash tree can be copied from an earlier image, with no file read and
 * nothing hashed. The copy needs no trust: a run checks each block against the manifest.
 */
#pragma once

#include "image/build/state.h"

/*
 * A digest of all that decides the stage's root. False if the root holds files of the host's,
 * which have to be read in any case. `builder` is the stamp of cordon-build.
 */
bool reuse_key(const struct build *build, const struct stamp *builder, struct digest *key);

/* Opens an earlier image with that key. The caller closes donor->fd. */
bool reuse_find(const struct digest *key, struct image *donor);

/* Lets later builds find this image, which is in the cache. */
void reuse_offer(const struct digest *key, int image);

/* The same for an image that is the user's own file. Only its root is copied, and not its table. */
void reuse_offer_copy(const struct digest *key, const struct image *image);
