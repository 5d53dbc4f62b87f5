#include "guest/fs/cache.h"

#include "guest/drivers/disk.h"
#include "guest/fs/slot.h"
#include "guest/lib/string.h"
#include "guest/mm/space.h"

#define READ_AHEAD_MIN 4U
#define KEPT_BEHIND    (4 * MIB / PAGE_SIZE)

size_t cache_resident_pages;

static struct slot slot_at(const struct inode *inode, u64 number)
{
    u64 value = index_get(&inode->contents, number);
    struct slot slot;
    memcpy(&slot, &value, sizeof slot);
    return slot;
}

static struct slot *slot_for(struct inode *inode, u64 number)
{
    return (struct slot *)index_slot(&inode->contents, number);
}

static bool is_lower(const struct inode *inode, u64 number)
{
    return number < pages_in(inode->lower_size);
}

static bool was_written(struct slot slot)
{
    return slot.block || slot_is_dirty(slot);
}

static bool is_data(const struct inode *inode, u64 number)
{
    return is_lower(inode, number) || was_written(slot_at(inode, number));
}

/* Takes over a reference to a clean page. */
static void install(struct inode *inode, u64 number, void *page)
{
    *page_tag(page) = false;
    slot_for(inode, number)->frame = (u32)(physical_address(page) / PAGE_SIZE);
    cache_resident_pages++;
    reclaim_add(inode, number);
}

/* How many of `most` pages are out of memory, and lie end to end on the same disk as the first. */
static size_t run_length(const struct inode *inode, u64 first, size_t most)
{
    u32 block = slot_at(inode, first).block;
    size_t count = 1;
    for (; count < most; count++) {
        struct slot slot = slot_at(inode, first + count);
        if (slot.frame ||
            (block ? slot.block != block + count : slot.block || !is_lower(inode, first + count)))
            break;
    }
    return count;
}

/* A miss just where the last read ended doubles the read-ahead; any other ends it. */
static size_t plan_read(struct inode *inode, u64 first, size_t wanted)
{
    struct cache_state *cache = &inode->cache;
    bool in_order = first == cache->next_miss;
    size_t ahead = MIN(MAX(cache->read_ahead * 2, READ_AHEAD_MIN), RUN_MAX);
    cache->read_ahead = in_order ? (u32)ahead : 0;
    /* When little memory is left for files, one read must not push out all the others. */
    size_t most = MIN(RUN_MAX, (pages_free() + cache_evictable_pages) / 16 + 1);
    size_t count = run_length(inode, first, MIN(MAX(wanted, cache->read_ahead), most));
    cache->next_miss = first + count;
    return count;
}

/*
 * A file that is larger than memory and is read in order would lose each page before its next use.
 * Reusing them at once leaves other files in memory, and spares the host from supplying all of it.
 */
static void drop_behind(struct inode *inode, u64 first, size_t count)
{
    if (inode->cache.read_ahead == RUN_MAX && pages_in(inode->size) > pages_total() &&
        first >= KEPT_BEHIND)
        reclaim_clean(inode, first - KEPT_BEHIND, first - KEPT_BEHIND + count);
}

static _Noreturn void fail_to_read(const struct inode *inode)
{
    panic("cannot read from the disk for %s", inode->mount->grant ?: "/");
}

static void *read_run(struct inode *inode, u64 first, size_t wanted)
{
    void *pages[RUN_MAX];
    size_t count = plan_read(inode, first, wanted);
    drop_behind(inode, first, count);
    pages[0] = page_alloc();
    for (size_t i = 1; i < count; i++)
        pages[i] = page_alloc();

    const struct mount *mount = inode->mount;
    u32 block = slot_at(inode, first).block;
    u64 offset = block ? spill_offset(block) : inode->lower_offset + first * PAGE_SIZE;
    if (pages_transfer(block ? mount->spill->disk : mount->lower, offset, pages, count, false))
        fail_to_read(inode);

    page_get(pages[0]);
    for (size_t i = 0; i < count; i++)
        install(inode, first + i, pages[i]);
    return pages[0];
}

void *cache_page(struct inode *inode, u64 number, size_t wanted)
{
    struct slot slot = slot_at(inode, number);
    if (!slot.frame && (slot.block || is_lower(inode, number)))
        return read_run(inode, number, wanted);
    void *page = slot.frame ? slot_page(slot) : page_alloc_zeroed();
    page_get(page);
    if (!slot.frame)
        install(inode, number, page);
    return page;
}

void cache_fetch(struct inode *inode, const struct page_range *ranges, size_t count)
{
    size_t wanted = 0;
    for (size_t i = 0; i < count; i++)
        wanted += ranges[i].count;
    /* Pages enter the cache before they are filled, so reclaim must not run meanwhile. */
    if (inode->mount->stale || pages_free() < 2 * wanted + RUN_MAX)
        return;

    struct disk_batch batch;
    disk_batch_begin(&batch, inode->mount->lower, false);
    for (const struct page_range *range = ranges; range < ranges + count; range++) {
        u64 end = MIN(range->first + range->count, pages_in(inode->lower_size));
        for (u64 number = range->first; number < end; number++) {
            struct slot *slot = slot_for(inode, number); /* first, to keep the pages adjacent */
            if (slot->frame || slot->block)
                continue;
            void *page = page_alloc();
            install(inode, number, page);
            disk_batch_add(&batch, inode->lower_offset + number * PAGE_SIZE, page, PAGE_SIZE);
        }
    }
    if (disk_batch_end(&batch))
        fail_to_read(inode);
    reclaim_postpone(inode);
}

static void *read_huge_page(struct inode *inode, u64 first)
{
    bool possible = is_lower(inode, first + HUGE_PAGES - 1) && !inode->mount->stale &&
                    run_length(inode, first, HUGE_PAGES) == HUGE_PAGES &&
                    pages_free() > 2 * HUGE_PAGES;
    char *pages = possible ? page_try_alloc_huge() : NULL;
    if (!pages)
        return NULL;
    if (disk_read(inode->mount->lower, inode->lower_offset + first * PAGE_SIZE, pages, HUGE_SIZE))
        fail_to_read(inode);
    for (size_t i = 0; i < HUGE_PAGES; i++)
        install(inode, first + i, pages + i * PAGE_SIZE);
    return pages;
}

void *cache_huge_page(struct inode *inode, u64 first, bool may_read)
{
    struct slot slot = slot_at(inode, first);
    if (!slot.frame)
        return may_read && !slot.block ? read_huge_page(inode, first) : NULL;
    if (slot.frame % HUGE_PAGES || first + HUGE_PAGES > pages_in(inode->size))
        return NULL;
    for (size_t i = 1; i < HUGE_PAGES; i++)
        if (slot_at(inode, first + i).frame != slot.frame + i)
            return NULL;
    return slot_page(slot);
}

void *cache_next_page(struct inode *inode, u64 *number, u64 end)
{
    end = MIN(end, pages_in(inode->size));
    for (struct slot *slot; (slot = slot_next(inode, number)) && *number < end; ++*number)
        if (slot->frame)
            return slot_page(*slot);
    return NULL;
}

bool cache_give_up(struct inode *inode, u64 number)
{
    struct slot *slot = slot_for(inode, number);
    if (!is_lower(inode, number) || was_written(*slot) || inode->mount->stale ||
        page_references(slot_page(*slot)) > 1)
        return false;
    slot->frame = 0;
    cache_resident_pages--;
    reclaim_remove(inode);
    return true;
}

bool cache_holds(const struct inode *inode, u64 number)
{
    return slot_at(inode, number).frame;
}

void cache_dirty(struct inode *inode, u64 number)
{
    struct slot *slot = slot_for(inode, number);
    inode->mount->changed = true;
    if (!was_written(*slot)) {
        inode->cache.written_pages += !is_lower(inode, number);
        slot->block = spill_allocate(inode->mount->spill);
        if (!slot->block)
            reclaim_remove(inode);
    }
    *page_tag(slot_page(*slot)) = true;
}

size_t cache_read(struct inode *inode, u64 offset, struct iter *out)
{
    u64 start = offset;
    u64 end = offset < inode->size ? offset + MIN(out->left, inode->size - offset) : offset;
    reclaim_postpone(inode);
    while (offset < end) {
        u64 number = offset / PAGE_SIZE;
        size_t size = MIN(end - offset, PAGE_SIZE - offset % PAGE_SIZE), moved;
        if (is_data(inode, number)) {
            char *page = cache_page(inode, number, pages_in(end) - number);
            moved = iter_put(out, page + offset % PAGE_SIZE, size);
            page_put(page);
        } else {
            moved = iter_put_zeros(out, size);
        }
        offset += moved;
        if (moved < size)
            break;
    }
    return offset - start;
}

size_t cache_write(struct inode *inode, u64 offset, struct iter *in)
{
    u64 start = offset, end = offset + in->left;
    if (offset > inode->size)
        cache_punch(inode, inode->size, align_up(inode->size, PAGE_SIZE));
    while (offset < end) {
        u64 number = offset / PAGE_SIZE;
        size_t size = MIN(end - offset, PAGE_SIZE - offset % PAGE_SIZE);
        char *page = cache_page(inode, number, pages_in(end) - number);
        size_t moved = iter_take(in, page + offset % PAGE_SIZE, size);
        offset += moved;
        if (moved) {
            cache_dirty(inode, number);
            inode_set_size(inode, MAX(inode->size, offset));
        }
        page_put(page);
        if (moved < size)
            break;
    }
    return offset - start;
}

/* Forgets a page that no address space has mapped. */
static void discard(struct inode *inode, u64 number, struct slot slot)
{
    index_remove(&inode->contents, number);
    inode->cache.written_pages -= was_written(slot) && !is_lower(inode, number);
    if (slot_is_evictable(slot))
        reclaim_remove(inode);
    if (slot.frame) {
        cache_resident_pages--;
        page_put(slot_page(slot));
    }
    if (slot.block)
        spill_free(inode->mount->spill, slot.block);
}

/* The range lies within one page. */
static void zero_bytes(struct inode *inode, u64 start, u64 end)
{
    u64 number = start / PAGE_SIZE;
    if (start >= end || !is_data(inode, number))
        return;
    char *page = cache_page(inode, number, 1);
    cache_dirty(inode, number);
    memset(page + start % PAGE_SIZE, 0, end - start);
    page_put(page);
}

void cache_punch(struct inode *inode, u64 start, u64 end)
{
    u64 first = pages_in(start), last = end / PAGE_SIZE;
    zero_bytes(inode, start, MIN(end, first * PAGE_SIZE));
    if (last < first)
        return;
    zero_bytes(inode, last * PAGE_SIZE, end);
    /* An absent page of the lower disk would come back, so zeros must stand in its place. */
    for (; first < last && is_lower(inode, first); first++)
        zero_bytes(inode, first * PAGE_SIZE, (first + 1) * PAGE_SIZE);
    for (struct slot *slot; (slot = slot_next(inode, &first)) && first < last; first++) {
        if (slot->frame && page_references(slot_page(*slot)) > 1)
            zero_bytes(inode, first * PAGE_SIZE, (first + 1) * PAGE_SIZE);
        else
            discard(inode, first, *slot);
    }
}

void cache_truncate(struct inode *inode, u64 size)
{
    u64 kept = MIN(size, inode->size);
    if (size != inode->size)
        zero_bytes(inode, kept, align_up(kept, PAGE_SIZE));
    if (inode->references && size < inode->size)
        spaces_unmap_inode(inode, pages_in(size));
    u64 number = pages_in(size);
    for (struct slot *slot; size <= inode->size && (slot = slot_next(inode, &number)); number++)
        discard(inode, number, *slot);
    inode->lower_size = MIN(inode->lower_size, size);
    inode_set_size(inode, size);
}

u64 cache_next_data(struct inode *inode, u64 offset)
{
    u64 number = offset / PAGE_SIZE;
    if (is_lower(inode, number))
        return MIN(offset, inode->size);
    for (struct slot *slot; (slot = slot_next(inode, &number)); number++)
        if (was_written(*slot))
            return MIN(MAX(offset, number * PAGE_SIZE), inode->size);
    return inode->size;
}

u64 cache_next_hole(struct inode *inode, u64 offset)
{
    u64 number = MAX(offset / PAGE_SIZE, pages_in(inode->lower_size));
    while (was_written(slot_at(inode, number)))
        number++;
    return MIN(MAX(offset, number * PAGE_SIZE), inode->size);
}

u64 cache_data_pages(const struct inode *inode)
{
    return pages_in(inode->lower_size) + inode->cache.written_pages;
}
