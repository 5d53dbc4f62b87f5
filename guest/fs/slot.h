/*
 * What a file's index holds for one page, shared by cache.c, cache_fill.c and reclaim.c.
 *
 *   frame  block
 *     0      0     absent: on the lower disk if page_is_lower, and otherwise a hole
 *     0      b     spilled
 *     f      any   in memory. It is evictable if it is clean, or has a block to go to.
 *
 * A page gets its block when it is first written, because reclaim may not allocate.
 */
#pragma once

#include "guest/fs/cache.h"
#include "guest/fs/holes.h"
#include "guest/fs/spill.h"
#include "guest/lib/string.h"
#include "guest/mm/page.h"

struct slot {
    u32 frame;
    u32 block;
};

_Static_assert(sizeof(struct slot) == sizeof(u64), "a slot is one value of an index");

/* The most pages that are read ahead, or spilled, at once. */
#define RUN_MAX 128UL

static inline void *slot_page(struct slot slot)
{
    return kernel_address((u64)slot.frame * PAGE_SIZE);
}

/* A cached page's tag says whether it is dirty. */
static inline void page_set_dirty(const void *page, bool dirty)
{
    *page_tag(page) = dirty;
}

static inline bool slot_is_dirty(struct slot slot)
{
    return slot.frame && *page_tag(slot_page(slot));
}

static inline bool slot_is_evictable(struct slot slot)
{
    return slot.frame && (slot.block || !slot_is_dirty(slot));
}

/* Whether the page's contents are no longer the lower disk's, or a hole's. */
static inline bool slot_was_written(struct slot slot)
{
    return slot.block || slot_is_dirty(slot);
}

/* Whether the lower disk has a version of the page. */
static inline bool page_is_lower(const struct inode *inode, u64 number)
{
    if (number >= pages_in(inode->lower_size))
        return false;
    return !inode->cache.has_holes || lower_next_data(inode, number) == number;
}

static inline struct slot slot_at(const struct inode *inode, u64 number)
{
    u64 value = index_get(&inode->contents, number);
    struct slot slot;
    memcpy(&slot, &value, sizeof slot);
    return slot;
}

/* For changing a slot. It makes room in the index, so it may allocate. */
static inline struct slot *slot_for(struct inode *inode, u64 number)
{
    return (struct slot *)index_slot(&inode->contents, number);
}

/* The first slot from `*number` on that is not absent, or NULL. */
static inline struct slot *slot_next(struct inode *inode, u64 *number)
{
    return (struct slot *)index_next(&inode->contents, number);
}

/* One of a file's pages has become evictable, or has ceased to be. */
void reclaim_add(struct inode *inode, u64 number);
void reclaim_remove(struct inode *inode);
/* Drops the clean pages in a range that nobody holds or has mapped. */
void reclaim_clean(struct inode *inode, u64 first, u64 end);

/* Moves up to RUN_MAX pages to or from adjacent blocks of a disk: 0 or -EIO. */
int pages_transfer(struct virtio_device *disk, u64 offset, void *const *pages, size_t count,
                   bool write);

/* Reads pages of a file that are out of memory, and follow each other on one disk. */
void pages_read(const struct inode *inode, u64 first, void *const *pages, size_t count);
