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

#include "guest/abi/erofs.h"
#include "image/tree.h"

struct erofs_writer {
    int fd;
    uint64_t offset; /* of the file system in the file */
    uint64_t size;   /* of the file system so far; whole blocks after erofs_finish */
};

/*
 * Adds to a regular file's data; NULL adds zeros. Zeros become a hole in the host's file, and those
 * of NULL are listed as one. Files come in any order, but each one's pieces come together.
 */
bool erofs_append(struct erofs_writer *writer, struct tree_node *file, const void *bytes,
                  size_t size, struct error *error);

/* Lists the whole blocks among `size` bytes of zeros that are about to be added to the file. */
void erofs_list_hole(struct tree_node *file, uint64_t size);

/* The same tree, with its files appended in the same order, gives the same bytes. Call it once. */
bool erofs_finish(struct erofs_writer *writer, struct tree *tree, struct error *error);

/* Its last step: whole blocks that start with the inodes, and a superblock that points to them. */
bool erofs_write_metadata(struct erofs_writer *writer, const char *bytes, size_t size,
                          struct erofs_super super, struct error *error);
