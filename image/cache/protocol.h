/* The other side of image/cache/request.h, for cordon-cache and cordon-build. */
#pragma once

#include "image/cache/request.h"
#include "image/recipe.h"

/* After a miss, cordon-cache becomes `cordon-build fill-cache`, with the same words. */
#define CACHE_FILL_COMMAND "fill-cache"

struct cache_request {
    bool has_recipe; /* a checkpoint may be all that names the image */
    struct recipe recipe;
    bool has_wanted;
    struct digest wanted;
};

/* Fills a zeroed request from the words that start at PATH, and from stdin. */
bool cache_read_request(char **words, struct cache_request *request, struct error *error);
void cache_request_free(struct cache_request *request);

/* Whether the request would rather have another image than this one, which may be -1. */
bool cache_wants_another(const struct cache_request *request, int image);

/* Sends the answer, and returns the status to exit with. `image` may be -1. */
int cache_answer(int status, int image, const struct error *error);
