/* Paths in a spec's `files` that have a "*", so that a spec need not name a package's version. */
#pragma once

#include "image/build/host.h"

/*
 * Adds each existing path that the absolute pattern stands for to `paths`, in strcmp order of its
 * names. A "*" matches any part of one name, but no leading dot. Every folder that is searched
 * must be one that the build may read, and is stamped, so a new match makes a cached image stale.
 */
bool pattern_expand(struct host *host, const char *pattern, struct list *paths,
                    struct error *error);
