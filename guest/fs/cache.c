/*
 * The page cache: the contents of regular files.
 *
 * Nothing is written back unless memory runs short, so this is less a cache than the place where
 * files live. Each has an index from page number to slot, and slot.h says what a slot can hold.
 * This file reads, writes and sizes files through those slots; cache_fill.c brings pages in from
 * the disks, and reclaim.c gives them back.
 *
 * The cache holds one reference to each page that is in memory, and reclaim takes only pages that
 * have no other. Copying to or from the application may fault, which allocates, so a page is always
 * held while its bytes move.
 *
 * A mapping can leave bytes in a file's last page, past its end. They are cleared whenever the end
 * moves, so they never become part of the file.
 */
#include "guest/fs/cache.h"

#include "guest/fs/slot.h"
#include "guest/lib/string.h"
#include "guest/mm/space.h"

size_t cache_resident_pages;

bool cache_is_data(const struct inode *inode, u64 number)
{
    return page_is_lower(inode, number) || slot_was_written(slot_at(inode, number));
}

/* How much of a transfer from `offset` to `end` lies in its first page. */
static size_t piece_size(u64 offset, u64 end)
{
    return MIN(end - offset, PAGE_SIZE - offset % PAGE_SIZE);
}

bool cache_holds(const struct inode *inode, u64 number)
{
    return slot_at(inode, number).frame;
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
    bool disk_has_it =
        page_is_lower(inode, number) && !slot_was_written(*slot) && !inode->mount->stale;
    if (!disk_has_it || page_references(slot_page(*slot)) > 1)
        return false;

    slot->frame = 0;
    cache_resident_pages--;
    reclaim_remove(inode);
    return true;
}

bool cache_may_dirty(const struct inode *inode, u64 number)
{
    if (slot_was_written(slot_at(inode, number)))
        return true;
    return spill_has_room(inode, 1);
}

void cache_dirty(struct inode *inode, u64 number)
{
    struct slot *slot = slot_for(inode, number);
    inode_mark_unsaved(inode);

    if (!slot_was_written(*slot)) {
        if (!page_is_lower(inode, number))
            inode->cache.written_pages++;

        /* With no block to be spilled to, it has to stay in memory. */
        slot->block = spill_allocate(inode);
        if (!slot->block)
            reclaim_remove(inode);
    }
    page_set_dirty(slot_page(*slot), true);
}

/* Reads from one page, and returns how much the iterator took. `end` is that of the whole read. */
static size_t read_piece(struct inode *inode, u64 offset, u64 end, struct iter *out)
{
    u64 number = offset / PAGE_SIZE;
    if (!cache_is_data(inode, number))
        return iter_put_zeros(out, piece_size(offset, end));

    char *page = cache_page(inode, number, pages_in(end) - number);
    size_t moved = iter_put(out, page + offset % PAGE_SIZE, piece_size(offset, end));
    page_put(page);
    return moved;
}

size_t cache_read(struct inode *inode, u64 offset, struct iter *out)
{
    reclaim_postpone(inode);
    if (offset >= inode->size)
        return 0;

    u64 start = offset;
    u64 end = offset + MIN(out->left, inode->size - offset);
    while (offset < end) {
        size_t wanted = piece_size(offset, end);
        size_t moved = read_piece(inode, offset, end, out);
        offset += moved;
        if (moved < wanted)
            break;
    }
    return offset - start;
}

/* Writes to one page, and returns how much the iterator gave. */
static size_t write_piece(struct inode *inode, u64 offset, u64 end, struct iter *in)
{
    u64 number = offset / PAGE_SIZE;
    if (!cache_may_dirty(inode, number))
        return 0;

    char *page = cache_page(inode, number, pages_in(end) - number);
    size_t moved = iter_take(in, page + offset % PAGE_SIZE, piece_size(offset, end));

    if (moved) {
        cache_dirty(inode, number);
        inode_set_size(inode, MAX(inode->size, offset + moved));
    }
    page_put(page);
    return moved;
}

size_t cache_write(struct inode *inode, u64 offset, struct iter *in)
{
    if (offset > inode->size)
        cache_punch(inode, inode->size, align_up(inode->size, PAGE_SIZE));

    u64 start = offset;
    u64 end = offset + in->left;
    while (offset < end) {
        size_t wanted = piece_size(offset, end);
        size_t moved = write_piece(inode, offset, end, in);
        offset += moved;
        if (moved < wanted)
            break;
    }
    return offset - start;
}

/* Forgets a page that no address space has mapped. */
static void discard(struct inode *inode, u64 number, struct slot slot)
{
    index_remove(&inode->contents, number);

    if (slot_was_written(slot) && !page_is_lower(inode, number))
        inode->cache.written_pages--;
    if (slot_is_evictable(slot))
        reclaim_remove(inode);

    if (slot.frame) {
        cache_resident_pages--;
        page_put(slot_page(slot));
    }
    if (slot.block)
        spill_free(inode, slot.block);
}

/* The range lies within one page. */
static void zero_bytes(struct inode *inode, u64 start, u64 end)
{
    u64 number = start / PAGE_SIZE;
    if (start >= end || !cache_is_data(inode, number))
        return;

    char *page = cache_page(inode, number, 1);
    cache_dirty(inode, number);
    memset(page + start % PAGE_SIZE, 0, end - start);
    page_put(page);
}

static void zero_page(struct inode *inode, u64 number)
{
    zero_bytes(inode, number * PAGE_SIZE, (number + 1) * PAGE_SIZE);
}

static void punch_pages(struct inode *inode, u64 first, u64 end)
{
    /* An absent page of the lower disk would come back, so zeros must stand in its place. */
    u64 number = lower_next_data(inode, first);
    while (number >= first && number < end && page_is_lower(inode, number)) {
        zero_page(inode, number);
        number = lower_next_data(inode, number + 1);
    }

    number = first;
    for (struct slot *slot; (slot = slot_next(inode, &number)) && number < end; number++) {
        if (page_is_lower(inode, number))
            continue;

        bool is_mapped = slot->frame && page_references(slot_page(*slot)) > 1;
        if (is_mapped)
            zero_page(inode, number);
        else
            discard(inode, number, *slot);
    }
}

void cache_punch(struct inode *inode, u64 start, u64 end)
{
    u64 first_whole = pages_in(start);
    u64 last = end / PAGE_SIZE;

    zero_bytes(inode, start, MIN(end, first_whole * PAGE_SIZE));
    if (last < first_whole)
        return;

    zero_bytes(inode, last * PAGE_SIZE, end);
    punch_pages(inode, first_whole, last);
}

void cache_truncate(struct inode *inode, u64 size)
{
    u64 kept = MIN(size, inode->size);
    if (size != inode->size)
        zero_bytes(inode, kept, align_up(kept, PAGE_SIZE));

    /* A file with no references is being freed, and nothing has it mapped. */
    if (size < inode->size && inode->references)
        spaces_unmap_inode(inode, pages_in(size));

    /* Even at the same size there may be pages past the end, which fallocate has reserved. */
    if (size <= inode->size) {
        u64 number = pages_in(size);
        for (struct slot *slot; (slot = slot_next(inode, &number)); number++)
            discard(inode, number, *slot);
    }

    inode->lower_size = MIN(inode->lower_size, size);
    inode_set_size(inode, size);
}

u64 cache_next_data(struct inode *inode, u64 offset)
{
    u64 number = offset / PAGE_SIZE;
    u64 found = lower_next_data(inode, number);
    if (!page_is_lower(inode, found))
        found = pages_in(inode->size);

    /* A page that has been written may come before that. */
    for (struct slot *slot; (slot = slot_next(inode, &number)) && number < found; number++)
        if (slot_was_written(*slot))
            found = number;
    return MIN(MAX(offset, found * PAGE_SIZE), inode->size);
}

u64 cache_next_hole(struct inode *inode, u64 offset)
{
    u64 number = offset / PAGE_SIZE;
    while (cache_is_data(inode, number))
        number = MAX(number + 1, lower_next_hole(inode, number));
    return MIN(MAX(offset, number * PAGE_SIZE), inode->size);
}

u64 cache_data_pages(const struct inode *inode)
{
    return lower_data_pages(inode) + inode->cache.written_pages;
}
