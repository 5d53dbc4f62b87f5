/*
 * Giving file pages back when memory is short. Clean pages are dropped, and dirty pages that have a
 * block on a spill disk are written there first.
 *
 * This runs from inside any allocation, in the middle of whatever the kernel was doing. So it may
 * not allocate or sleep, and it changes nothing but a slot's frame: it frees no index node, inode
 * or table that its caller may be pointing to. A page that anyone holds, or has mapped, stays.
 *
 * Files that have evictable pages take turns, the least recently used first. Within a file a hand
 * sweeps upwards, and then goes back to the lowest evictable page that it has left behind.
 */
#include "guest/drivers/disk.h"
#include "guest/fs/fs.h"
#include "guest/fs/read_ahead.h"
#include "guest/fs/slot.h"
#include "guest/kernel/power.h"

size_t cache_evictable_pages;

static struct list files;

void reclaim_add(struct inode *inode, u64 number)
{
    struct cache_state *cache = &inode->cache;
    if (!cache->evictable) {
        list_append(&files, &cache->link);
        cache->hand = number;
        cache->lowest = INDEX_END;
    } else if (number < cache->hand) {
        cache->lowest = MIN(cache->lowest, number);
    }

    cache->evictable++;
    cache_evictable_pages++;
}

void reclaim_remove(struct inode *inode)
{
    inode->cache.evictable--;
    cache_evictable_pages--;

    if (!inode->cache.evictable)
        list_remove(&files, &inode->cache.link);
}

void reclaim_postpone(struct inode *inode)
{
    if (!inode->cache.evictable)
        return;

    list_remove(&files, &inode->cache.link);
    list_append(&files, &inode->cache.link);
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

/* Adds the dirty pages from `first` on whose blocks continue a run. Returns the run's new length.
 */
static size_t extend_run(const struct inode *inode, u64 first, u32 block, void **pages,
                         size_t count)
{
    for (u64 number = first; count < RUN_MAX; number++) {
        struct slot slot = slot_at(inode, number);
        if (slot.block != block + count || !slot_is_dirty(slot) || !can_take(slot))
            break;
        pages[count++] = slot_page(slot);
    }
    return count;
}

/* Makes the page at `first` clean, with as many after it as one request can carry. */
static void spill_run(struct inode *inode, u64 first, u32 block)
{
    void *pages[RUN_MAX];
    size_t count = extend_run(inode, first, block, pages, 0);

    /* Small files mostly take their turns in the order in which they got their blocks. */
    struct spill *spill = spill_of(inode, block);
    struct inode *next = list_next(inode, cache.link);
    for (size_t passed = 0; next && count < RUN_MAX && passed < 4 * RUN_MAX; passed++) {
        if (spill_of(next, block) == spill)
            count = extend_run(next, 0, block, pages, count);
        next = list_next(next, cache.link);
    }

    read_ahead_forget(spill->disk);
    if (pages_transfer(spill->disk, spill_offset(block), pages, count, true)) {
        /* The pages stay dirty, so nothing is lost. The disk hands out no more blocks. */
        spill->failed = true;
        if (spill == inode->mount->spill)
            note("the host's disk has no room for the files in %s", inode->mount->grant);
        return;
    }

    for (size_t i = 0; i < count; i++)
        page_set_dirty(pages[i], false);
}

/* Returns whether the page was freed. */
static bool evict(struct inode *inode, u64 number, struct slot *slot)
{
    if (!can_take(*slot))
        return false;

    if (slot_is_dirty(*slot) && !spill_of(inode, slot->block)->failed)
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
    /* A file that has had its turn goes to the back, so the round ends with this one. */
    const struct link *last = files.last;
    bool round_is_over = !last;
    size_t taken = 0;

    while (!round_is_over && taken < count) {
        struct inode *inode = list_first(&files, struct inode, cache.link);
        round_is_over = files.first == last;

        /* The second sweep covers what lay behind the hand. */
        taken += sweep(inode, count - taken);
        taken += sweep(inode, count - taken);
        if (taken < count)
            reclaim_postpone(inode);
    }
    return taken;
}
