/*
 * Reads a host folder or file: into EROFS for an input, and into digests for a receipt. Links stay
 * links, and special files are left out.
 */
#pragma once

#include <jansson.h>

#include "base/error.h"

struct packed {
    uint64_t size; /* of the EROFS */
    uint64_t entries, bytes;
    json_t *digests; /* a new DigestSet if one was wanted, and otherwise NULL */
};

/*
 * Writes what `path` holds to the empty file `out`. The copy is the tree as it was at one moment:
 * one that changes meanwhile is copied again, and one that never stands still is refused.
 */
bool pack_input(const char *path, int out, bool want_digests, struct packed *packed,
                struct error *error);

/* A new DigestSet for what `fd` is open on, or NULL. `path` is only for messages. */
json_t *pack_digests(int fd, const char *path, struct error *error);
