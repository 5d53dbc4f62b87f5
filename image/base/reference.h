/* What a spec's `base`, or --image, names. Transports are spelled as skopeo spells them. */
#pragma once

#include "base/error.h"
#include "base/sha256.h"
#include "image/build/pool.h"

#define REFERENCE_REGISTRY_PREFIX "docker://"

enum reference_kind {
    REFERENCE_FILE, /* PATH, oci:PATH[:TAG], oci-archive:PATH[:TAG], docker-archive:PATH[:TAG] */
    REFERENCE_REGISTRY, /* docker://NAME[:TAG][@DIGEST] */
    REFERENCE_ENGINE,   /* docker-daemon:NAME or containers-storage:NAME, on this host */
};

struct reference {
    enum reference_kind kind;
    const char *text; /* as it was given */
    const char *tag;  /* empty if a file has none; "latest" if a registry's image has none */

    const char *path;       /* a file's */
    const char *repository; /* in a registry, in full: docker.io/library/python */
    bool has_digest;
    struct digest digest;
};

/* The strings are the pool's. It touches no file and no network. */
bool reference_parse(struct pool *pool, const char *text, struct reference *reference,
                     struct error *error);

/* The `base` that --image stands for: there a bare name is a registry's, and not a path. */
const char *reference_from_option(struct pool *pool, const char *text);

/* What skopeo is told to read: by its digest if it has one, or else by its tag. */
const char *reference_locator(struct pool *pool, const struct reference *reference);
