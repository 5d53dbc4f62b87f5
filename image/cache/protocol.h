/*
 * How the launcher (image/cache/request.h) asks cordon-cache and cordon-build for an image. A
 * request is a command line:
 *
 *   cordon-cache spec NAME PULL [SOURCE...]           the spec is on stdin; PULL is "pull" or ""
 *   cordon-cache program NAME "" [SOURCE...]
 *   cordon-cache container NAME PROGRAM [SOURCE...]   PROGRAM may be empty
 *   cordon-build fill-cache ...                       the same words, after cordon-cache has missed
 *   cordon-build find-kept DIGEST                     stdin is what the spec builds to now, if any
 *   cordon-build keep-image FILE                      stdin is the image that FILE names
 *
 * The answer is one message on CACHE_FD_CHANNEL, whose type is an exit status: 0, with an image's
 * descriptor if there is one, or another with a sentence for the user.
 */
#pragma once

#include "image/recipe.h"

#define CACHE_FD_CHANNEL 3

#define CACHE_KIND_SPEC      "spec"
#define CACHE_KIND_PROGRAM   "program"
#define CACHE_KIND_CONTAINER "container"
#define CACHE_MAY_PULL       "pull"

#define CACHE_FILL_COMMAND "fill-cache"
#define KEPT_FIND_COMMAND  "find-kept"
#define KEPT_ADD_COMMAND   "keep-image"

/* Fills a zeroed recipe from the words that start at the kind, and from stdin. */
bool cache_read_request(char **words, struct recipe *recipe, struct error *error);

/* Sends the answer, and returns the status to exit with. `image` may be -1. */
int cache_answer(int status, int image, const struct error *error);
