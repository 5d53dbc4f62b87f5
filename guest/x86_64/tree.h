/*
 * The shape of a tree of page tables, for tree.c, which makes, switches and ends whole trees, and
 * paging.c, which works on their entries.
 *
 * Level 0 maps pages. An entry of level 1 leads to a table or maps a huge page, and those above
 * always lead to tables.
 */
#pragma once

#include "guest/kernel/vcpu.h"
#include "guest/mm/paging.h"

#define HUGE_LEVEL 1
#define ROOT_LEVEL 3

static inline unsigned level_shift(unsigned level)
{
    return PAGE_SHIFT + 9 * level;
}

/* How many bytes one entry of that level covers. */
static inline size_t level_span(unsigned level)
{
    return 1UL << level_shift(level);
}

/* Any vCPU may hold old translations of this range. None uses them once this has returned. */
void tree_mark_stale(const struct space *space, uaddr start, uaddr end);

/* table_store, for a slot that may be in the root. */
void tree_store(const struct space *space, u64 *slot, u64 entry);

/* Makes the kernel's map for a further vCPU. Returns the root with which it starts. */
u64 *tree_map_kernel(struct vcpu *vcpu);
