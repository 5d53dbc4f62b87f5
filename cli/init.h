/* The starter spec for a host program: what `init` prints, and what `run -- PROGRAM` runs. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct starter {
    struct buffer text;
    char *folder; /* what stands for the spec's folder: the current one, or the program's */
    int status;   /* after a failure: STATUS_MISSING or STATUS_CANNOT_RUN */
};

/*
 * `program` is a path, or a name to look up in PATH. The text depends only on the files found, and
 * costs a few system calls and no library, so it can be the key of a cached image.
 */
bool starter_make(const char *program, struct starter *starter, struct error *error);
void starter_free(struct starter *starter);
