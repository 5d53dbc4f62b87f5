/*
 * Giving file pages back when memory is short. Files take turns, the least recently used first, and
 * a hand sweeps round each. Clean pages are dropped, and a grant's dirty pages are spilled.
 */
#include "guest/drivers/disk.h"
#include "guest/fs/fs.h"
#include "guest/fs/slot.h"
#include "guest/kernel/power.h"

#define WORD_BITS 64

size_t cache_evictable_pages;

static struct list files;

void reclaim_add(struct inode *inode, u64 number)
{
    struct cache_state *cache = &inode->cache;
    cache_evictable_pages++;
    if (!cache->evictable++) {
        list_append(&files, &cache->link);
        cache->hand = number;
        cache->lowest = INDEX_END;
    } else if (number < cache->hand) {
        cache->lowest = MIN(cache->lowest, number);
    }
}

void reclaim_remove(struct inode *inode)
{
    cache_evictable_pages--;
    if (!--inode->cache.evictable)
        list_remove(&files, &inode->cache.link);
}

void reclaim_postpone(struct inode *inode)
{
    if (inode->cache.evictable) {
        list_remove(&files, &inode->cache.link);
        list_append(&files, &inode->cache.link);
    }
}

u32 spill_allocate(struct spill *spill)
{
    if (!spill)
        return 0;
    u64 key = 0;
    u64 *word = index_next(&spill->free, &key);
    if (word) {
        u32 block = (u32)(key * WORD_BITS) + (u32)__builtin_ctzl(*word);
        *word &= *word - 1;
        if (!*word)
            index_remove(&spill->free, key);
        return block;
    }
    u64 capacity = spill->disk->sectors / (PAGE_SIZE / SECTOR_SIZE);
    return spill->used < MIN(capacity, UINT32_MAX) ? ++spill->used : 0;
}

void spill_free(struct spill *spill, u32 block)
{
    *index_slot(&spill->free, block / WORD_BITS) |= 1UL << (block % WORD_BITS);
}

int pages_transfer(struct virtio_device *disk, u64 offset, void *const *pages, size_t count,
                   bool write)
{
    struct disk_batch batch;
    disk_batch_begin(&batch, disk, write);
    for (size_t i = 0; i < count; i++)
        disk_batch_add(&batch, offset + i * PAGE_SIZE, pages[i], PAGE_SIZE);
    return disk_batch_end(&batch);
}

static bool can_take(struct slot slot)
{
    return slot_is_evictable(slot) && page_references(slot_page(slot)) == 1;
}

/* Makes the page at `first` clean, with as many after it as one request can carry. */
static void spill_run(struct inode *inode, u64 first, u32 block)
{
    void *pages[RUN_MAX];
    size_t count = 0;
    for (; count < RUN_MAX; count++) {
        u64 number = first + count;
        const struct slot *slot = slot_next(inode, &number);
        if (!slot || number != first + count || slot->block != block + count ||
            !slot_is_dirty(*slot) || !can_take(*slot))
            break;
        pages[count] = slot_page(*slot);
    }
    struct spill *spill = inode->mount->spill;
    if (pages_transfer(spill->disk, spill_offset(block), pages, count, true)) {
        spill->failed = true;
        note("the host's disk has no room for the files in %s", inode->mount->grant);
        return;
    }
    for (size_t i = 0; i < count; i++)
        *page_tag(pages[i]) = false;
}

static bool evict(struct inode *inode, u64 number, struct slot *slot)
{
    if (!can_take(*slot))
        return false;
    if (slot_is_dirty(*slot) && !inode->mount->spill->failed)
        spill_run(inode, number, slot->block);
    if (slot_is_dirty(*slot))
        return false;
    page_put(slot_page(*slot));
    slot->frame = 0;
    cache_resident_pages--;
    reclaim_remove(inode);
    return true;
}

void reclaim_clean(struct inode *inode, u64 first, u64 end)
{
    for (struct slot *slot; (slot = slot_next(inode, &first)) && first < end; first++)
        if (!slot_is_dirty(*slot))
            evict(inode, first, slot);
}

/* Moves the hand on until it has taken `count` pages, or has reached the end and gone back. */
static size_t sweep(struct inode *inode, size_t count)
{
    struct cache_state *cache = &inode->cache;
    size_t taken = 0;
    for (; taken < count && cache->evictable; cache->hand++) {
        struct slot *slot = slot_next(inode, &cache->hand);
        if (!slot) {
            cache->hand = cache->lowest;
            cache->lowest = INDEX_END;
            break;
        }
        if (evict(inode, cache->hand, slot))
            taken++;
        else if (slot_is_evictable(*slot))
            cache->lowest = MIN(cache->lowest, cache->hand);
    }
    return taken;
}

size_t fs_reclaim(size_t count)
{
    size_t taken = 0;
    const struct link *last = files.last;
    for (bool more = last; more && taken < count;) {
        struct inode *inode = list_first(&files, struct inode, cache.link);
        more = files.first != last;
        taken += sweep(inode, count - taken);
        taken += sweep(inode, count - taken);
        if (taken < count)
            reclaim_postpone(inode);
    }
    return taken;
}
