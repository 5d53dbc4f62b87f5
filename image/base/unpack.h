/*
 * Archives into a tree in memory, with the files' bytes in a spool. No name from an archive ever
 * reaches the host's file system.
 */
#pragma once

#include <jansson.h>

#include "image/build/extent.h"
#include "image/build/pool.h"
#include "image/tree_edit.h"

#define UNPACK_BYTES_MAX (64 * GIB) /* all that is written to the spool */

/* The `data` of every node but a folder that no entry described. */
struct member {
    uint64_t offset, size; /* in the spool */
    uint64_t record;       /* in the listing */
};

struct unpacker {
    struct pool pool;
    struct tree tree; /* its root holds one folder for each archive */
    int spool;
    uint64_t spool_size;
    struct error *error;
};

struct tree_node *unpack_new_root(struct unpacker *unpacker);

/*
 * Unpacks a tar, compressed or not, into `root`. A hard link may also name a file under `lower`,
 * if that is not NULL. *digest, if wanted, is that of the tar once it is decompressed.
 */
bool unpack_tar(struct unpacker *unpacker, const struct extent *archive, struct tree_node *root,
                struct tree_node *lower, struct digest *digest);

/* Lays a layer over `lower`, obeying its whiteouts. */
bool unpack_merge(struct unpacker *unpacker, struct tree_node *lower, struct tree_node *layer);

/* Finds a path, following no link. NULL if it is not there. */
struct tree_node *unpack_find(struct unpacker *unpacker, struct tree_node *root, const char *path);

/* Whether an unpacked archive is a container image and not a root file system. */
bool container_is_image(struct tree_node *archive);

/* Applies the image's layers to `root`, checking every digest. Returns its settings, or NULL. */
json_t *container_unpack(struct unpacker *unpacker, struct tree_node *archive,
                         struct tree_node *root);
