/*
 * The cache of warm starts: a folder that only the user can reach, of checkpoints that are each
 * named by a hash of what they are for. A file's access time is that of its last use, and a
 * modification time of 0 means that it is as it was made.
 */
#pragma once

#include "image/build/draft.h"
#include "launcher/steps/file.h"

#define WARM_FOLDER    "warm"
#define WARM_NAME_SIZE (2 * sizeof(struct digest))

/* `cordon-build trim-warm` has the folder of warm starts as its stdin, and makes them fit. */
#define WARM_TRIM_COMMAND "trim-warm"

/* One place in the cache. */
struct warm_cache {
    int folder;
    char name[WARM_NAME_SIZE + 1];
    struct draft draft; /* of a new warm start, which has no name until it is kept */
};
