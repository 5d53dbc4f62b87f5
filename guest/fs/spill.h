/*
 * Room on the host's disk for file pages that memory cannot hold. An output or a volume has a spill
 * disk of its own. All other files that have names share the scratch disk, and so do the pages for
 * which a grant's disk has no room, as when it has very many small files.
 */
#pragma once

#include "guest/fs/inode.h"

/* Set in the number of each block of the scratch disk. Any other is of the file's own grant. */
#define BLOCK_IN_SCRATCH (1U << 31)

/* A free block for a page of that file, or 0 if the page must stay in memory. */
u32 spill_allocate(const struct inode *inode);
void spill_free(const struct inode *inode, u32 block);

/* Where a block of that file is. */
struct spill *spill_of(const struct inode *inode, u32 block);

/* A block's number on its own disk, from 1. */
static inline u32 spill_number(u32 block)
{
    return block & ~BLOCK_IN_SCRATCH;
}

static inline u64 spill_offset(u32 block)
{
    return (u64)(spill_number(block) - 1) * PAGE_SIZE;
}

/*
 * Whether the file may get that many more pages of data. Tells the user if not. A grant's quota is
 * a different matter: see mount_room.
 */
bool spill_has_room(const struct inode *inode, u64 pages);

/* The same for one more name in a mount that has no quota. */
bool scratch_has_room_for_entry(const struct mount *mount);

/* For statfs: how many pages of files the scratch disk and memory can hold, in all and from now. */
u64 scratch_pages_total(void);
u64 scratch_pages_free(void);
