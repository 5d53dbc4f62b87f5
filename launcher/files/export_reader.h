/*
 * Reads the stream of guest/abi/export.h, which is hostile, into a tree. A sink sees only entries
 * that have passed every rule, in the order of a depth-first walk.
 */
#pragma once

#include "image/tree.h"

/* So many of the links that are left out of an output are named. The others are counted. */
#define UNPACK_LINKS_NAMED 10

enum export_result {
    EXPORT_WHOLE,
    EXPORT_SAME, /* the volume is unchanged */
    EXPORT_CUT,  /* the stream ended early, or never began */
    EXPORT_OVER_QUOTA,
    EXPORT_FAILED,
};

struct unpack_report {
    uint32_t result;    /* an enum export_result */
    struct error error; /* why the result is not a whole tree */
    uint64_t entries, bytes;
    uint64_t base_size; /* of the volume in which files are kept, by the guest's word; or 0 */

    /* Entries that the host cannot hold, such as a folder that is too deep. The run fails. */
    uint32_t lost;
    struct error first_loss;

    /* Symbolic links that could lead outside an output. The run does not fail. */
    uint32_t left_out;
    char left_out_links[UNPACK_LINKS_NAMED][1024];
};

/* A function that fails says why in the report's `error`. The first four may be NULL. */
struct export_sink {
    void *context;
    /* The report has a base. A sink that lacks this function takes none. */
    void (*take_base)(void *context, bool has_patches);
    /* Whether a name in the root is one that the tree cannot have. */
    bool (*is_reserved)(const char *name);
    /* A folder, a file or a symbolic link, in the folder that is open. */
    bool (*add)(void *context, const struct tree_node *node);
    bool (*link)(void *context, const char *name, const struct tree_node *file);
    /* Offsets only grow, and stay within the size that `finish` will give. If kept, no bytes. */
    bool (*write)(void *context, struct tree_node *file, uint64_t at, size_t size,
                  const void *bytes);
    /* The end of a file of that size, or of a folder other than the root. */
    bool (*finish)(void *context, struct tree_node *node, uint64_t size);
};

struct export_source {
    int fd;
    uint64_t quota;
    /* Unless NULL, it is told of new export_work, whenever more of the stream has come. */
    void (*tell_progress)(uint64_t work);
};

/* A measure of how far a stream has got. An entry costs its sender about as much as a page. */
static inline uint64_t export_work(uint64_t entries, uint64_t data_bytes)
{
    return entries * 4 * KIB + data_bytes;
}

/* Reads to the end of the source, into a zeroed report and a new tree, which the caller frees. */
void export_read(const struct export_source *source, const struct export_sink *sink,
                 struct tree *tree, struct unpack_report *report);

/* Appends a node's path from the root, without a leading slash, and returns the buffer's text. */
const char *export_path_of(const struct tree_node *node, struct buffer *path);
