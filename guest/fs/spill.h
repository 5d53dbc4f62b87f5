/*
 * Room on the host's disk for file pages that memory cannot hold. An output or a volume has a spill
 * disk of its own. All other files that have names share the scratch disk.
 */
#pragma once

#include "guest/fs/inode.h"

/* Where that file's dirty pages can go, or NULL if they must stay in memory. */
struct spill *spill_of(const struct inode *inode);

/* A block that no page has, or 0 if `spill` is NULL or full. */
u32 spill_allocate(struct spill *spill);
void spill_free(struct spill *spill, u32 block);

static inline u64 spill_offset(u32 block)
{
    return (u64)(block - 1) * PAGE_SIZE;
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
