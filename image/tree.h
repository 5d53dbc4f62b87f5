/* A file tree in memory, without its files' data: what image/erofs_writer.h writes out. */
#pragma once

#include <sys/stat.h>

#include "base/error.h"

#define TREE_ENTRIES_MAX 4000000

struct tree_node {
    mode_t mode; /* type and permissions; the caller may change the permissions */
    uid_t owner; /* 0 at first; the caller may change this and the next two */
    gid_t group;
    struct timespec mtime;
    uint64_t size;            /* of a regular file's data so far */
    char *target;             /* a symbolic link's */
    struct tree_node *parent; /* the directory that it was added to; the root is its own */
    const char *name;         /* its first, while that is not removed; NULL for the root */
    void *data;               /* the caller's */

    /* The rest belongs to the tree and the writer. */
    void *entries;              /* a directory's, as tsearch keeps them */
    struct tree_entry *listing; /* the same in order, with the dots, once it is being written */
    struct tree_node *older;    /* chains every node, for tree_free */
    struct tree_node *next;     /* chains those that have a path, in the order of writing */
    uint64_t nid;               /* the place of its inode */
    uint32_t first_block;       /* of a regular file's data */
    uint32_t number;            /* its inode's, from 1 */
    uint32_t links;
    uint32_t listed; /* entries of `listing` */
    uint32_t hole_count;
    struct erofs_hole *holes;
};

struct tree_entry {
    const char *name;
    struct tree_node *node;
};

struct tree {
    struct tree_node *root;
    struct tree_node *newest;
    size_t entry_count;
};

/* Starts with an empty root of mode 0755. tree_free releases every node. */
void tree_init(struct tree *tree);
void tree_free(struct tree *tree);

/*
 * Adds a directory, a regular file, or a symbolic link to `target` (otherwise ignored). Returns
 * NULL for another type, a bad target, a name that is taken, too long, empty, ".", ".." or holds a
 * slash, a `directory` that is not one, or too many entries. So hostile names are safe here.
 */
struct tree_node *tree_add(struct tree *tree, struct tree_node *directory, const char *name,
                           mode_t mode, const char *target, struct error *error);

/* Adds a hard link to a node that is not a directory, under the same checks. */
bool tree_link(struct tree *tree, struct tree_node *directory, const char *name,
               struct tree_node *node, struct error *error);

/* Appends a struct tree_entry for each name in the directory, in this order: that of strcmp. */
void tree_append_entries(const struct tree_node *directory, struct buffer *list);
int tree_compare_entries(const void *a, const void *b);
