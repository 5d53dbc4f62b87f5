/*
 * Bringing a file's pages into the cache, from its lower disk or from where they were spilled.
 *
 * Each request to a disk is an exit, which costs as much as moving dozens of pages. So pages are
 * read in runs, and a file that is read in order is read further and further ahead. A disk has
 * finished a request by the time the exit returns, so nothing here sleeps.
 *
 * The host has verified what its disks hold, and ends the task itself if they fail that check. A
 * read that fails is therefore a panic.
 */
#include "guest/drivers/disk.h"
#include "guest/fs/cache.h"
#include "guest/fs/read_ahead.h"
#include "guest/fs/slot.h"

#define READ_AHEAD_MIN 4U
#define KEPT_BEHIND    (4 * MIB / PAGE_SIZE)

static _Noreturn void fail_to_read(const struct inode *inode)
{
    const char *grant = inode->mount->grant;
    panic("cannot read from the disk for %s", grant ? grant : "/");
}

static u64 lower_offset(const struct inode *inode, u64 number)
{
    return inode->lower_offset + number * PAGE_SIZE;
}

/* Takes over a reference to a clean page. */
static void install(struct inode *inode, u64 number, void *page)
{
    page_set_dirty(page, false);
    slot_for(inode, number)->frame = (u32)(physical_address(page) / PAGE_SIZE);
    cache_resident_pages++;
    reclaim_add(inode, number);
}

/* Whether a page is out of memory, and follows on its disk the one `distance` pages before it. */
static bool extends_run(const struct inode *inode, u64 number, u32 first_block, size_t distance)
{
    struct slot slot = slot_at(inode, number);
    if (slot.frame)
        return false;
    if (first_block)
        return slot.block == first_block + distance;
    return !slot.block && page_is_lower(inode, number);
}

/* How many of `most` pages from `first` one request can read. */
static size_t run_length(const struct inode *inode, u64 first, size_t most)
{
    u32 block = slot_at(inode, first).block;
    size_t count = 1;
    while (count < most && extends_run(inode, first + count, block, count))
        count++;
    return count;
}

/* How many pages to read for a miss at `first`. */
static size_t plan_read(struct inode *inode, u64 first, size_t wanted)
{
    /* A miss just where the last read ended doubles the read-ahead; any other ends it. */
    struct cache_state *cache = &inode->cache;
    if (first == cache->next_miss)
        cache->read_ahead = (u32)MIN(MAX(cache->read_ahead * 2, READ_AHEAD_MIN), RUN_MAX);
    else
        cache->read_ahead = 0;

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
    bool is_streamed = inode->cache.read_ahead == RUN_MAX;
    if (is_streamed && pages_in(inode->size) > pages_total() && first >= KEPT_BEHIND)
        reclaim_clean(inode, first - KEPT_BEHIND, first - KEPT_BEHIND + count);
}

void pages_read(const struct inode *inode, u64 first, void *const *pages, size_t count)
{
    u32 block = slot_at(inode, first).block;
    struct virtio_device *disk = block ? spill_of(inode, block)->disk : inode->mount->lower;
    u64 offset = block ? spill_offset(block) : lower_offset(inode, first);

    /* The image is left out, since the host hashes all that is read of it. */
    size_t done = 0;
    if (pages_in(inode->size) <= SMALL_FILE_PAGES && (block || inode->mount->grant))
        while (done < count && read_ahead_copy(disk, offset + done * PAGE_SIZE, pages[done]))
            done++;

    if (pages_transfer(disk, offset + done * PAGE_SIZE, pages + done, count - done, false))
        fail_to_read(inode);
}

/* Returns the first page, with a reference for the caller. */
static void *read_run(struct inode *inode, u64 first, size_t wanted)
{
    size_t count = plan_read(inode, first, wanted);
    drop_behind(inode, first, count);

    void *pages[RUN_MAX];
    pages[0] = page_alloc();
    for (size_t i = 1; i < count; i++)
        pages[i] = page_alloc();
    pages_read(inode, first, pages, count);

    /* Installing the others may allocate, so the caller's reference is taken first. */
    page_get(pages[0]);
    for (size_t i = 0; i < count; i++)
        install(inode, first + i, pages[i]);
    return pages[0];
}

void *cache_page(struct inode *inode, u64 number, size_t wanted)
{
    struct slot slot = slot_at(inode, number);
    if (slot.frame) {
        page_get(slot_page(slot));
        return slot_page(slot);
    }

    if (slot.block || page_is_lower(inode, number))
        return read_run(inode, number, wanted);

    void *hole = page_alloc_zeroed();
    page_get(hole);
    install(inode, number, hole);
    return hole;
}

static void fetch_range(struct inode *inode, struct page_range range, struct disk_batch *batch)
{
    u64 end = MIN(range.first + range.count, pages_in(inode->lower_size));
    for (u64 number = range.first; number < end; number++) {
        /* The index grows before the page is allocated, to keep the pages adjacent. */
        const struct slot *slot = slot_for(inode, number);
        if (slot->frame || slot->block)
            continue;

        void *page = page_alloc();
        install(inode, number, page);
        disk_batch_add(batch, lower_offset(inode, number), page, PAGE_SIZE);
    }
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
    for (size_t i = 0; i < count; i++)
        fetch_range(inode, ranges[i], &batch);
    if (disk_batch_end(&batch))
        fail_to_read(inode);

    reclaim_postpone(inode);
}

static void *read_huge_page(struct inode *inode, u64 first)
{
    if (inode->mount->stale || !page_is_lower(inode, first + HUGE_PAGES - 1))
        return NULL;
    if (run_length(inode, first, HUGE_PAGES) < HUGE_PAGES)
        return NULL;

    /* No one holds these pages while they are installed, so that must not take reclaim. */
    if (pages_free() <= 2 * HUGE_PAGES)
        return NULL;
    char *pages = page_try_alloc_huge();
    if (!pages)
        return NULL;

    if (disk_read(inode->mount->lower, lower_offset(inode, first), pages, HUGE_SIZE))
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

    /* The pages that are in memory may happen to make up a huge one. */
    if (slot.frame % HUGE_PAGES || first + HUGE_PAGES > pages_in(inode->size))
        return NULL;
    for (size_t i = 1; i < HUGE_PAGES; i++)
        if (slot_at(inode, first + i).frame != slot.frame + i)
            return NULL;
    return slot_page(slot);
}
