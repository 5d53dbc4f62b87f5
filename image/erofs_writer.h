/*
 * Writes a tree as the EROFS of guest/abi/erofs.h. File data streams out as it arrives, and the
 * metadata follows at the end:
 *
 *   struct tree tree;
 *   tree_init(&tree);
 *   struct erofs_writer writer = {.fd = fd};
 *   node = tree_add(&tree, tree.root, "name", S_IFREG | 0644, NULL, error);
 *   erofs_append(&writer, node, bytes, size, error);
 *   erofs_finish(&writer, &tree, error);
 *
 * A lone file is stored as the root: set tree.root->mode to a regular file's, and append to it.
 * The file must be empty from `offset` on. The only system calls are pwrite and malloc's.
 */
#pragma once

#include "image/tree.h"

struct erofs_writer {
    int fd;
    uint64_t offset;  /* of the file system in the file */
    uint64_t size;    /* of the file system so far; whole blocks after erofs_finish */
    bool lists_holes; /* so that the guest sees where zeros were added with NULL */
    struct tree_node *current;
};

/*
 * Adds to a regular file's data; NULL adds zeros. Zeros become a hole. Files come in any order, but
 * each one's pieces come together.
 */
bool erofs_append(struct erofs_writer *writer, struct tree_node *file, const void *bytes,
                  size_t size, struct error *error);

/* The same tree, with its files appended in the same order, gives the same bytes. Call it once. */
bool erofs_finish(struct erofs_writer *writer, struct tree *tree, struct error *error);
