/*
 * An address space is a set of regions, which is the truth, and page tables, which are filled from
 * it on demand (fault.c). So whatever takes a right away from a region, or removes it, changes the
 * page tables too, and whatever adds one need not.
 *
 * Neighbouring regions that differ in nothing are joined, as on Linux, to keep their number down.
 */
#include "guest/mm/space.h"

#include <linux/mman.h>

#include "guest/fs/file.h"
#include "guest/mm/fault.h"
#include "guest/mm/heap.h"
#include "guest/mm/paging.h"

#define REGIONS_MAX 65530

/* Copying a page costs a hundredth of the fault that it may save, so a fork copies this many. */
#define FORK_COPY_PAGES 384

static struct list spaces;

static size_t size_of(const struct region *region)
{
    return region->end - region->start;
}

static struct region *add_region(struct space *space, const struct region *model)
{
    struct region *region = kalloc(sizeof *region);
    *region = *model;
    if (region->file)
        file_get(region->file);
    regions_insert(&space->regions, region);
    return region;
}

static void free_region(struct region *region)
{
    if (region->file)
        file_put(region->file);
    kfree(region);
}

static void remove_region(struct space *space, struct region *region)
{
    regions_remove(&space->regions, region);
    free_region(region);
}

struct space *space_create(void)
{
    struct space *space = kalloc(sizeof *space);
    space->references = 1;
    paging_create(space);
    list_append(&spaces, &space->link);
    return space;
}

void space_put(struct space *space)
{
    if (--space->references)
        return;

    /* First, since closing a file may allocate, and reclaim goes through that list. */
    list_remove(&spaces, &space->link);
    paging_destroy(space);
    regions_for_each (region, &space->regions)
        free_region(region);
    kfree(space);
}

struct fork {
    struct space *child;
    const struct region *region;
    size_t copies_left;
};

static void fork_entry(struct space *parent, u64 *slot, uaddr address, void *context)
{
    struct fork *fork = context;
    u64 *child_slot = paging_entry(fork->child, address);
    if (!*slot) /* reclaimed to make that table */
        return;

    bool must_diverge = entry_is_writable(*slot) && !(fork->region->flags & REGION_SHARED);
    if (must_diverge && fork->copies_left) {
        fork->copies_left--;
        void *copy = page_copy(entry_page(*slot));
        paging_set(fork->child, child_slot, address, entry_make(copy, fork->region->protection));
        return;
    }

    /* Both share the page, and the first to write to it faults and gets a copy. */
    if (must_diverge)
        paging_set(parent, slot, address, entry_without_write(*slot));
    page_get(entry_page(*slot));
    paging_set(fork->child, child_slot, address, *slot);
}

struct space *space_fork(struct space *parent)
{
    struct space *child = space_create();
    child->layout = parent->layout;

    /* The child gets the memory of one instant, whatever the parent's other threads are doing. */
    /* Guard: fork-holds-still */
    paging_hold_still(parent);

    regions_for_each (region, &parent->regions) {
        if (region->flags & REGION_DONT_FORK)
            continue;
        add_region(child, region);
        child->mapped_bytes += size_of(region);
    }

    /* From the top, so that the stack and the libraries' data are among the pages copied. */
    struct fork fork = {.child = child, .copies_left = pages_are_plentiful() ? FORK_COPY_PAGES : 0};
    fork.region = regions_last(&child->regions);
    for (; fork.region; fork.region = region_previous(fork.region))
        if (!(fork.region->flags & REGION_WIPE_ON_FORK))
            paging_visit(parent, fork.region->start, fork.region->end, fork_entry, &fork);

    /* If the parent was killed for its memory meanwhile, the copy lacks pages and must not run. */
    if (parent->condemned)
        space_condemn(child);
    return child;
}

struct region *space_region_from(const struct space *space, uaddr address)
{
    return regions_from(&space->regions, address);
}

struct region *space_region(const struct space *space, uaddr address)
{
    struct region *region = space_region_from(space, address);
    return region && region->start <= address ? region : NULL;
}

bool space_is_free(const struct space *space, uaddr start, uaddr end)
{
    if (start < USER_BOTTOM || start >= end || end > USER_TOP)
        return false;
    const struct region *next = space_region_from(space, start);
    return !next || next->start >= end;
}

uaddr space_find_room(const struct space *space, size_t size, uaddr top)
{
    return regions_find_room(&space->regions, size, top);
}

void space_extend_down(struct space *space, struct region *region, uaddr start)
{
    space->mapped_bytes += region->start - start;
    regions_resize(region, start, region->end);
}

static int split_at(struct space *space, uaddr address)
{
    struct region *region = space_region(space, address);
    if (!region || region->start == address)
        return 0;
    if (space->regions.count >= REGIONS_MAX)
        return -ENOMEM;

    struct region upper = *region;
    upper.start = address;
    upper.offset += address - region->start;
    regions_resize(region, region->start, address);
    add_region(space, &upper);
    return 0;
}

int space_split(struct space *space, uaddr start, uaddr end)
{
    int error = split_at(space, start);
    if (error)
        return error;
    return split_at(space, end);
}

static bool continues(const struct region *lower, const struct region *upper)
{
    if (lower->end != upper->start)
        return false;
    if (lower->protection != upper->protection || lower->flags != upper->flags)
        return false;
    if (lower->file != upper->file)
        return false;
    return !lower->file || lower->offset + size_of(lower) == upper->offset;
}

void space_merge(struct space *space, uaddr start, uaddr end)
{
    struct region *region = space_region_from(space, start);
    while (region && region->start <= end) {
        struct region *lower = region_previous(region), *next = region_next(region);
        if (lower && continues(lower, region)) {
            uaddr joint_end = region->end;
            remove_region(space, region);
            regions_resize(lower, lower->start, joint_end);
        }
        region = next;
    }
}

int space_unmap(struct space *space, uaddr start, uaddr end)
{
    int error = space_split(space, start, end);
    if (error)
        return error;

    paging_clear(space, start, end);
    space->peak_mapped_bytes = MAX(space->peak_mapped_bytes, space->mapped_bytes);

    struct region *region = space_region_from(space, start);
    while (region && region->start < end) {
        struct region *next = region_next(region);
        space->mapped_bytes -= size_of(region);
        remove_region(space, region);
        region = next;
    }
    return 0;
}

int space_map(struct space *space, const struct region *region)
{
    if (space->regions.count >= REGIONS_MAX)
        return -ENOMEM;

    if (!space_is_free(space, region->start, region->end)) {
        int error = space_unmap(space, region->start, region->end);
        if (error)
            return error;
    }

    add_region(space, region);
    space->mapped_bytes += size_of(region);
    space_merge(space, region->start, region->end);
    return 0;
}

void spaces_for_each(void (*visit)(struct space *space))
{
    list_for_each (space, &spaces, struct space, link)
        visit(space);
}

static bool maps_inode(const struct region *region, const struct inode *inode)
{
    return region->file && region->file->inode == inode;
}

void spaces_unmap_inode(const struct inode *inode, u64 first_page)
{
    list_for_each (space, &spaces, struct space, link) {
        regions_for_each (region, &space->regions) {
            if (!maps_inode(region, inode))
                continue;
            u64 kept = MAX(first_page * PAGE_SIZE, region->offset) - region->offset;
            if (kept < size_of(region))
                paging_visit(space, region->start + kept, region->end, paging_drop, NULL);
        }
    }
}

bool spaces_can_write_inode(const struct inode *inode)
{
    list_for_each (space, &spaces, struct space, link) {
        regions_for_each (region, &space->regions) {
            bool may_write =
                region->flags & REGION_SHARED && !(region->flags & REGION_NEVER_WRITABLE);
            if (may_write && maps_inode(region, inode))
                return true;
        }
    }
    return false;
}

static void drop_if_file(struct space *space, u64 *slot, uaddr address, void *context)
{
    if (entry_is_file(*slot))
        paging_drop(space, slot, address, context);
}

void spaces_release_file_pages(void)
{
    list_for_each (space, &spaces, struct space, link)
        regions_for_each (region, &space->regions)
            if (region->file)
                paging_visit(space, region->start, region->end, drop_if_file, NULL);
}
