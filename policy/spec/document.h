/*
 * A spec's text as a tree of mappings, lists and scalars, each with its place. Scalars stay text,
 * whatever they look like. The YAML that would let a spec say more than it shows (anchors, tags,
 * repeated keys, further documents) is refused here.
 */
#pragma once

#include <stddef.h>

#include "base/error.h"

struct place {
    unsigned line, column; /* from 1 */
};

struct node {
    enum {
        NODE_SCALAR,
        NODE_LIST,
        NODE_MAPPING,
    } kind;
    struct place place;
    char *text;            /* a scalar's: UTF-8 without NUL */
    bool plain;            /* a scalar without quotes */
    struct node *children; /* a mapping's are key, value, key, value; each key is a scalar */
    size_t count;
};

/* On failure `where` is set, and there is nothing to free. */
bool document_parse(const void *text, size_t size, struct node *root, struct place *where,
                    struct error *error);
void node_free(struct node *node);

/* A mapping's value for this key, or NULL. */
const struct node *node_get(const struct node *mapping, const char *key);
