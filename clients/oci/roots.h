/*
 * Containers of one image have the same root, each in a mount of its own. So a root is packed once,
 * into the builder's store of bases (image/base/store.h), and is known again by its fingerprint.
 * The builder in turn unpacks that archive once, and copies the root that it built from it.
 */
#pragma once

#include "base/error.h"

/* Returns the path of an archive of the root, or NULL. `store` is from store_open. */
char *roots_find_or_pack(int store, int root, struct error *error);
