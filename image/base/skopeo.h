/*
 * Fetching a container image, which is left to skopeo. It runs with the user's own logins, registry
 * settings and signature policy. Nothing that it fetches is trusted.
 */
#pragma once

#include "image/base/reference.h"
#include "image/build/progress.h"

struct skopeo {
    struct pool *pool;
    struct progress *progress;
    int store; /* image/base/store.h */
    struct error *error;
};

/* What a name stands for now. */
struct resolution {
    struct digest digest; /* of its manifest or index, as `docker pull` shows it */
    const char *locator;  /* of the image for linux/amd64; by digest if it is in a registry */
};

bool skopeo_resolve(const struct skopeo *skopeo, const struct reference *reference,
                    struct resolution *resolution);

/* An OCI layout with one image, whose blobs are in the store's folder of layers. */
struct fetched {
    struct buffer index; /* for the caller to free */
    struct list blobs;   /* their names, which are the pool's; for the caller to free */
};

/* The caller must hold the turn for resolution->digest, since the work is named after it. */
bool skopeo_fetch(const struct skopeo *skopeo, const struct resolution *resolution,
                  struct fetched *fetched);
