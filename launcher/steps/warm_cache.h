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
    struct draft draft; /* after warm_cache_begin; the caller closes it */
};

bool warm_cache_open(struct warm_cache *cache, const json_t *key, struct error *error);

/* Opens and checks the warm start that is there. False if none is, or it has to be made again. */
bool warm_cache_find(const struct warm_cache *cache, const struct digest *image,
                     struct checkpoint *checkpoint);

/* Makes the file for a new one, which has no name until warm_cache_keep. */
bool warm_cache_begin(struct warm_cache *cache, struct error *error);
/* Puts the sealed file in place, and has the cache trimmed to its size. */
bool warm_cache_keep(struct warm_cache *cache, struct error *error);
