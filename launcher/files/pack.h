/*
 * Reads a host folder or file: into EROFS for an input, and into digests for a receipt. Links stay
 * links, and special files are left out. What is found goes into the grant's `facts`.
 */
#pragma once

#include <jansson.h>

#include "base/error.h"

/*
 * Writes what `path` holds to the empty file `out`. The copy is the tree as it was at one moment:
 * one that changes meanwhile is copied again, and one that never stands still is refused.
 */
bool pack_input(const char *path, int out, bool want_digests, json_t *facts, struct error *error);

/* Sets the fact `when` to the DigestSet of what `fd` is open on. `path` is only for messages. */
bool pack_digests(int fd, const char *path, json_t *facts, const char *when, struct error *error);
