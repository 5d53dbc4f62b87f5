/* Looking into a tree and changing it, which only the builder does. */
#pragma once

#include "image/tree.h"

/* Finds one name, following no link. NULL if it is absent or `directory` is not one. */
struct tree_node *tree_find(const struct tree_node *directory, const char *name);

/* Adds a FIFO or a device file, under the checks of tree_add. Only a base image has these. */
struct tree_node *tree_add_special(struct tree *tree, struct tree_node *directory, const char *name,
                                   mode_t mode, struct error *error);

/* Drops a name, if it is there, and with it whatever only that name led to. */
void tree_remove(struct tree_node *directory, const char *name);

/* Returns a directory's entries in strcmp order, in an array that the caller frees. */
struct tree_entry *tree_list(const struct tree_node *directory, size_t *count);
