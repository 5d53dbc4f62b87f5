/* The contents of regular files. Nothing here sleeps, or looks at quotas, seals or times. */
#pragma once

#include "guest/fs/inode.h"

#define SECTOR_SIZE 512

struct page_range {
    u64 first;
    size_t count;
};

static inline u64 pages_in(u64 size)
{
    return align_up(size, PAGE_SIZE) / PAGE_SIZE;
}

/*
 * A page of the file, with a reference. If it has to be read, so are as many as it can be of the
 * `wanted` pages that start with it, and more when the file is being read in order.
 */
void *cache_page(struct inode *inode, u64 number, size_t wanted);
/* Reads what is missing of some ranges, in one exit, or nothing if memory is short. */
void cache_fetch(struct inode *inode, const struct page_range *ranges, size_t count);
/*
 * The huge page that holds HUGE_PAGES of the file from `first`, or NULL. With `may_read`, one is
 * made if none of them is in memory. It gets no reference.
 */
void *cache_huge_page(struct inode *inode, u64 first, bool may_read);
/* The first page from `*number` on, and before `end`, that is in memory. It gets no reference. */
void *cache_next_page(struct inode *inode, u64 *number, u64 end);
/* Hands the caller the cache's reference to a page, if it is the only one and the disk has a copy.
 */
bool cache_give_up(struct inode *inode, u64 number);
/* Whether the page is anything but a hole. */
bool cache_is_data(const struct inode *inode, u64 number);
/* Whether the page is in memory. */
bool cache_holds(const struct inode *inode, u64 number);
/* False if writing to the page would take room that there is not: see spill_has_room. */
bool cache_may_dirty(const struct inode *inode, u64 number);
/* The caller holds that page, and may write to it for as long as it does. */
void cache_dirty(struct inode *inode, u64 number);

/* Each moves all that the iterator has room for: the count, which is short at a bad address. */
size_t cache_read(struct inode *inode, u64 offset, struct iter *out);
/* Extends the file as needed. It is also short at a page that cache_may_dirty refuses. */
size_t cache_write(struct inode *inode, u64 offset, struct iter *in);

/* Sets the size, up or down. */
void cache_truncate(struct inode *inode, u64 size);
/* Makes a range read as zeros, and frees what it can of it. */
void cache_punch(struct inode *inode, u64 start, u64 end);

/* The first offset from `offset` on that holds data, or that lies in a hole; at most the size. */
u64 cache_next_data(struct inode *inode, u64 offset);
u64 cache_next_hole(struct inode *inode, u64 offset);
/* How many pages are not holes. */
u64 cache_data_pages(const struct inode *inode);

/* Makes the file the last that reclaim turns to. */
void reclaim_postpone(struct inode *inode);

/* How many pages of all files are in memory, and how many of those reclaim could take. */
extern size_t cache_resident_pages, cache_evictable_pages;
