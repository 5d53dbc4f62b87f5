/*
 * Reads the stream of guest/abi/export.h, which is hostile, into a tree. A sink sees only entries
 * that have passed every rule, in the order of a depth-first walk.
 */
#pragma once

#include <string.h>

#include "base/buffer.h"
#include "image/tree.h"

/* Each node's `data` is its first name. A function that is NULL has nothing to do. */
struct export_sink {
    void *context;
    /* A folder, a file or a symbolic link, in the folder that is open. */
    bool (*add)(void *context, const struct tree_node *node, struct error *error);
    bool (*link)(void *context, const char *name, const struct tree_node *file,
                 struct error *error);
    /* Offsets only grow, and stay within the size that `finish` will give. */
    bool (*write)(void *context, struct tree_node *file, uint64_t offset, const void *bytes,
                  size_t size, struct error *error);
    /* The end of a file of that size, or of a folder other than the root. */
    bool (*finish)(void *context, struct tree_node *node, uint64_t size, struct error *error);
};

enum export_result {
    EXPORT_WHOLE,
    EXPORT_SAME, /* the volume is unchanged */
    EXPORT_CUT,  /* the stream ended early, or never began */
    EXPORT_OVER_QUOTA,
    EXPORT_FAILED,
};

struct export_totals {
    uint64_t entries;
    uint64_t bytes;
};

/* Reads to the end of the file. `tree` starts empty; release it with export_tree_free. */
enum export_result export_read(int fd, uint64_t quota, const struct export_sink *sink,
                               struct tree *tree, struct export_totals *totals,
                               struct error *error);
void export_tree_free(struct tree *tree);

/* Whether a run of one or more bytes can be stored as a hole. */
static inline bool is_all_zero(const char *bytes, size_t size)
{
    return !*bytes && memcmp(bytes, bytes + 1, size - 1) == 0;
}

/* Appends a node's path from the root, without a leading slash. */
void export_path(const struct tree_node *node, struct buffer *out);
