/* A container's root folder, whose content is a stranger's. No link in it leads to the host. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/sha256.h"

/* Appends a regular file of up to 1 MiB. errno is ENOENT if there is none. */
bool rootfs_read_file(int root, const char *path, struct buffer *out, struct error *error);

/* Writes the tree as a tar archive, without sockets or anything that is mounted in it. */
bool rootfs_pack(int root, int out, struct error *error);

struct rootfs_fingerprint {
    struct digest digest; /* of what `stat` says of every file; no file is read */
    bool is_settled;      /* no file is so new that a further change might not show */
};

bool rootfs_take_fingerprint(int root, struct rootfs_fingerprint *fingerprint, struct error *error);
