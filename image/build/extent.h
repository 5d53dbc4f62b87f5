/* A run of bytes in an open file. */
#pragma once

#include "base/error.h"
#include "base/sha256.h"

struct extent {
    int fd;
    uint64_t offset, size;
};

/* False if the range is not inside the extent, or cannot be read. */
bool extent_read(const struct extent *extent, void *out, size_t size, uint64_t offset);

/* Takes the next piece, and may change it. It explains its own failure. */
typedef bool extent_sink(void *context, char *piece, size_t size);

/* Hashes the whole extent, each piece after `sink` has had it, unless that is NULL. */
bool extent_digest(const struct extent *extent, extent_sink *sink, void *context,
                   struct digest *digest, struct error *error);

/* Copies the whole extent to `offset` in another file. Sets errno on failure. */
bool extent_copy(const struct extent *extent, int out, uint64_t offset);
