/*
 * How cordon has cordon-build fill the cache:
 *
 *   cordon-build fill-cache KEY SCRATCH NAME FOLDER [SOURCE...]
 *
 * NAME, FOLDER and the SOURCEs are those of a recipe, whose text is on stdin; an empty NAME is a
 * bare program. The builder stores KEY.image and KEY.stamps. If KEY is empty there is no cache, and
 * it works in the folder SCRATCH. It answers with one message, whose type is an exit status: 0 with
 * the image's descriptor, or another with a message for the user.
 */
#pragma once

#define CACHE_FILL_COMMAND  "fill-cache"
#define CACHE_IMAGE_SUFFIX  ".image"
#define CACHE_STAMPS_SUFFIX ".stamps"

enum {
    CACHE_FD_CHANNEL = 3,
    CACHE_FD_FOLDER,
    CACHE_FD_COUNT,
};

/* `arguments` start at KEY. */
int cache_fill_main(char **arguments);
