/* Reads a host folder or file: into EROFS for an input, and into digests for a receipt. */
#pragma once

#include <jansson.h>

#include "cli/files/export_reader.h"

struct pack {
    const char *path;
    int disk; /* an empty file for the EROFS, or -1 for none */
    bool want_digests;

    uint64_t disk_size;
    struct export_totals totals;
    json_t *digests; /* an in-toto DigestSet (docs/audit.md), which the caller then owns */
};

/* `fd` is open on `path`. Links under it stay links. Special files are left out, with a note. */
bool pack_run(struct pack *pack, int fd, struct error *error);
