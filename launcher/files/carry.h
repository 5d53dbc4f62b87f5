/*
 * Inputs and volumes that a checkpoint carries with it.
 *
 * A guest's memory holds only its changes to a grant. The rest is on the grant's lower disk, which
 * a resumed task makes afresh from its binding. A fork must not depend on what that holds by then,
 * so its checkpoint has a copy of each lower disk as well.
 */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* What the checkpoint that a task resumes has brought. {0} is nothing. */
struct carried {
    int fd;               /* the checkpoint, which has been verified */
    const json_t *places; /* {NAME: {offset, size}} */
};

/* Appends a lower disk to a checkpoint that is not yet sealed, and adds it to `places`. */
bool carry_append(int checkpoint, json_t *places, const char *name, int lower, uint64_t size,
                  struct error *error);

bool carry_has(const struct carried *carried, const char *name);

/* Copies a grant's lower disk to an empty file, and gives its size. */
bool carry_extract(const struct carried *carried, const char *name, int out, uint64_t *size,
                   struct error *error);

/* Copies `size` bytes between two files, and keeps holes. `to` ends there. Failure sets errno. */
bool copy_range(int from, uint64_t from_offset, int to, uint64_t to_offset, uint64_t size);
