/*
 * How cordon-cache has cordon-build fill the cache:
 *
 *   cordon-build fill-cache KEY SCRATCH NAME FOLDER [SOURCE...]
 *
 * NAME, FOLDER and the SOURCEs are those of a recipe, whose text is on stdin; an empty NAME is a
 * bare program. The builder stores KEY.image and KEY.stamps. If KEY is empty there is no cache, and
 * it works in the folder SCRATCH. It answers on CACHE_FD_CHANNEL, in cordon-cache's place.
 */
#pragma once

#include "image/cache/builder.h"

#define CACHE_FILL_COMMAND  "fill-cache"
#define CACHE_IMAGE_SUFFIX  ".image"
#define CACHE_STAMPS_SUFFIX ".stamps"
#define CACHE_FD_FOLDER     (CACHE_FD_CHANNEL + 1)

/* `arguments` start at KEY. */
int cache_fill_main(char **arguments);
