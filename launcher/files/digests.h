/* The digests by which a receipt names a folder or a file: an in-toto DigestSet (docs/audit.md). */
#pragma once

#include <jansson.h>

#include "base/sha256.h"

/* Hashes the line that sha256sum would print. A folder's paths must come in strcmp order. */
void digests_add_line(struct sha256 *hash, const char *path, struct digest content);

void digests_set(json_t *set, const char *algorithm, struct digest digest);
