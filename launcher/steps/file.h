/*
 * A checkpoint's file (docs/steps.md): a header, the monitor's part, and then the facts, as JSON.
 * The header holds a hash of all the rest, so its own hash names the checkpoint, and its MAC shows
 * that this user made it.
 */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/sha256.h"

#define CHECKPOINT_MAGIC     "\211cordonC"
#define CHECKPOINT_VERSION   1
#define CHECKPOINT_FACTS_MAX (32 * MIB)

struct checkpoint_header {
    char magic[8];
    uint64_t version;
    uint64_t size, facts_size;
    struct digest image, cpu, body;
    uint64_t unused;   /* any value */
    struct digest mac; /* of the checkpoint's digest, which is the hash of all above */
};

struct checkpoint {
    int fd;
    /*
     * It lies in the user's cache, where nobody else can write. So its body is not hashed
     * while the file's modification time is still the 0 that the cache gave it.
     */
    bool is_cached;

    /* checkpoint_check sets these. */
    struct digest digest;
    bool is_own;
    json_t *facts;
};

/* Finishes a file that the monitor has written. */
bool checkpoint_seal(int fd, const struct digest *image, const json_t *facts, struct digest *digest,
                     struct error *error);

/*
 * It must be of this image, and have this digest; with NULL for that, it must be the user's own.
 * What `checkpoint->fd` then holds has been checked, and no other user can change it.
 */
bool checkpoint_check(struct checkpoint *checkpoint, const struct digest *image,
                      const struct digest *digest, struct error *error);

/* False if the file does not start as a checkpoint does. */
bool checkpoint_read_header(int fd, struct checkpoint_header *header);
/* A new object, unchecked; or NULL. */
json_t *checkpoint_read_facts(int fd, const struct checkpoint_header *header, struct error *error);

/* HMAC-SHA-256 under the user's checkpoint key. */
bool checkpoint_mac(const void *bytes, size_t size, struct digest *mac, struct error *error);

/* Hashes a file from `start` to `end`. */
bool checkpoint_hash(int fd, uint64_t start, uint64_t end, struct digest *digest);
