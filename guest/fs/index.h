/* A sparse array of 64-bit values, in which zero means absent. A zeroed index is empty. */
#pragma once

#include "guest/lib/types.h"

/* Keys are below this. */
#define INDEX_END (1UL << 60)

struct index {
    u64 root; /* the value of key 0 itself while `height` is 0 */
    unsigned height;
};

u64 index_get(const struct index *index, u64 key);

/* Makes room for a key. The pointer is good until the index next changes. */
u64 *index_slot(struct index *index, u64 key);

/* The first value present at `*key` or after it, and its key; or NULL. Does not allocate. */
u64 *index_next(struct index *index, u64 *key);

/* Unlike storing zero, these free the room. */
void index_remove(struct index *index, u64 key);
void index_clear(struct index *index);
