/* Reads a flattened device tree (Devicetree Specification 0.4 §5). The host's is taken on trust. */
#pragma once

#include "guest/lib/types.h"

struct fdt_node {
    const char *name;
    const u32 *body;
    const char *names; /* the tree's strings block */
};

/* Moves to the next child of the root; start from {0}. False after the last. */
bool fdt_next_node(const void *tree, struct fdt_node *node);

/* A property's value, or NULL. `size` may be NULL. */
const void *fdt_property(const struct fdt_node *node, const char *name, size_t *size);
/* The 64-bit number at `index` in a property, or 0 if there is none. */
u64 fdt_number(const struct fdt_node *node, const char *name, size_t index);
