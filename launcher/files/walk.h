/*
 * Walks a host folder, or a lone file, in the order of its paths. It follows no symbolic link, and
 * opens each name in the folder that listed it, so nothing outside the tree is ever read.
 */
#pragma once

#include <sys/stat.h>

#include "base/error.h"

#define WALK_CHUNK_SIZE (256 * KIB)

struct walk_entry {
    const char *name;   /* NULL for the root */
    struct stat status; /* as it was listed. A block device's st_size is its capacity. */
    int folder;         /* that holds it; for the root, the root itself */
    void *parent;       /* the `data` of that folder */
    void *data;         /* the visitor's. It may set this for a folder. */
};

struct walk {
    /* The caller sets these. `visit` meets a folder before its entries. False ends the walk. */
    bool (*visit)(struct walk *walk, struct walk_entry *entry);
    void *context;
    struct error *error;

    struct buffer path; /* of the entry that is being visited, starting with the root's */
    size_t root_length;
    char *chunk;       /* what walk_read or walk_read_link has read */
    bool met_a_change; /* it failed because an entry was no longer as it had been listed */
};

/* `root` is open on what `path` names. */
bool walk_run(struct walk *walk, int root, const char *path);

/* The path of the entry that is being visited, from the root. Not for the root itself. */
const char *walk_relative_path(const struct walk *walk);

/* Returns a new descriptor for a file's data, or -1 with the error set. */
int walk_open(struct walk *walk, const struct walk_entry *entry);

/* Whether the file takes less room than its size, and so may have holes. */
bool walk_is_sparse(const struct walk_entry *entry);

/* How many bytes from `offset`, the start of a chunk, lie in chunks that are wholly holes. */
uint64_t walk_hole_size(const struct walk_entry *entry, int fd, uint64_t offset);

/* Reads the chunk at `offset`, which is within the file's size. Returns its size; 0 on failure. */
size_t walk_read(struct walk *walk, const struct walk_entry *entry, int fd, uint64_t offset);

/* Reads a symbolic link's target into the chunk, as a string. */
bool walk_read_link(struct walk *walk, const struct walk_entry *entry);
