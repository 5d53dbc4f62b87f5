/*
 * Archives into a tree in memory, with the files' bytes in a spool. No name from an archive ever
 * reaches the host's file system. All of this runs in the jail of image/base/helper.h.
 */
#pragma once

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

/* Adds a folder that no entry has described. */
struct tree_node *unpack_add_folder(struct unpacker *unpacker, struct tree_node *parent,
                                    const char *name);

/*
 * The folder that a path leads to from `start`, made where it is missing. Links are followed as
 * they would be with `root` for "/", so none leads out of it. NULL on failure.
 */
struct tree_node *unpack_enter(struct unpacker *unpacker, struct tree_node *root,
                               struct tree_node *start, const char *path);

/* Finds a path in the same way, but makes nothing, and does not follow its last name. Or NULL. */
struct tree_node *unpack_find(struct unpacker *unpacker, struct tree_node *root, const char *path);

/* Lays a layer over `root`, obeying its whiteouts. */
bool unpack_merge(struct unpacker *unpacker, struct tree_node *root, struct tree_node *layer);
