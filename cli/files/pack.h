/* Reads a host folder or file: into EROFS for an input, and into digests for a receipt. */
#pragma once

#include <jansson.h>

#include "base/error.h"

struct pack {
    const char *path; /* for messages */
    int disk;         /* an empty file for the EROFS, or -1 for none */
    json_t *digests;  /* an empty object, to become an in-toto DigestSet (docs/audit.md); or NULL */

    uint64_t disk_size, entries, bytes;
};

/* `fd` is open on `path`. Links under it stay links. Special files are left out, with a note. */
bool pack_run(struct pack *pack, int fd, struct error *error);
