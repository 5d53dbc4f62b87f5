/*
 * Reads the stream of guest/abi/export.h, which is hostile, into a tree. A sink sees only entries
 * that have passed every rule, in the order of a depth-first walk.
 */
#pragma once

#include "image/tree.h"

enum export_result {
    EXPORT_WHOLE,
    EXPORT_SAME, /* the volume is unchanged */
    EXPORT_CUT,  /* the stream ended early, or never began */
    EXPORT_OVER_QUOTA,
    EXPORT_FAILED,
};

struct unpack_report {
    uint32_t result;   /* an enum export_result */
    uint32_t left_out; /* entries refused from a tree that is otherwise whole */
    uint64_t entries, bytes;
    struct error error; /* the failure, or why the first entry was left out */
};

/* A function that fails says why in the report. `add` and `link` may be NULL. */
struct unpacker;
struct export_sink {
    struct unpacker *unpacker;
    /* A folder, a file or a symbolic link, in the folder that is open. */
    bool (*add)(struct unpacker *unpacker, const struct tree_node *node);
    bool (*link)(struct unpacker *unpacker, const char *name, const struct tree_node *file);
    /* Offsets only grow, and stay within the size that `finish` will give. */
    bool (*write)(struct unpacker *unpacker, struct tree_node *file, uint64_t at, size_t size,
                  const void *bytes);
    /* The end of a file of that size, or of a folder other than the root. */
    bool (*finish)(struct unpacker *unpacker, struct tree_node *node, uint64_t size);
};

/* Reads to the end of the file, into a zeroed report and a new tree, which the caller frees. */
void export_read(int fd, uint64_t quota, const struct export_sink *sink, struct tree *tree,
                 struct unpack_report *report);
