/*
 * Stamps: all that a build learnt from the host's file system, so that a cached image can be
 * checked without building. Every path that the build looked at has one, even if nothing was there.
 * If each still holds, a new build would take the same steps and read the same bytes.
 *
 * A file of stamps is a struct stamps_header, then for each path a struct stamp and the path with
 * its NUL. Paths in one folder come together.
 */
#pragma once

#include <sys/stat.h>

#include "base/sha256.h"

#define STAMPS_VERSION 2

/* A failed look has only `error`, and a folder that was merely passed through only `mode`. */
struct stamp {
    uint32_t error;
    uint32_t mode;
    uint64_t device, inode, size;
    struct timespec mtime, ctime;
};

struct stamps_header {
    uint64_t version;
    uint64_t count;
    struct digest digest; /* the image's */
};

struct stamp stamp_of(const struct stat *status);
/* Whether the open file is still as its stamp says. */
bool stamp_matches_fd(const struct stamp *stamp, int fd);

/* Whether the bytes are exactly `count` stamps, and every one still holds. */
bool stamps_hold(const char *bytes, size_t size, uint64_t count);
