#include "guest/mm/space.h"

#include <linux/mman.h>

#include "guest/fs/file.h"
#include "guest/lib/string.h"
#include "guest/mm/heap.h"
#include "guest/mm/paging.h"

#define REGIONS_MAX 65530

/* Copying a page costs a hundredth of the fault that it may save, so a fork copies this many. */
#define FORK_COPY_PAGES 384

static struct list spaces;

struct space *space_create(void)
{
    struct space *space = kalloc(sizeof *space);
    space->references = 1;
    paging_create(space);
    list_append(&spaces, &space->link);
    return space;
}

static void insert_region(struct space *space, size_t index, const struct region *model)
{
    struct region *region = kalloc(sizeof *region);
    *region = *model;
    if (region->file)
        file_get(region->file);
    if (space->region_count == space->region_capacity) {
        space->region_capacity = MAX(32, 2 * space->region_capacity);
        space->regions = krealloc(space->regions, space->region_capacity * sizeof(void *));
    }
    memmove(&space->regions[index + 1], &space->regions[index],
            (space->region_count++ - index) * sizeof(void *));
    space->regions[index] = region;
}

static void remove_region(struct space *space, size_t index)
{
    struct region *region = space->regions[index];
    memmove(&space->regions[index], &space->regions[index + 1],
            (--space->region_count - index) * sizeof(void *));
    if (region->file)
        file_put(region->file);
    kfree(region);
}

void space_put(struct space *space)
{
    if (--space->references)
        return;
    list_remove(&spaces, &space->link);
    paging_destroy(space);
    while (space->region_count)
        remove_region(space, space->region_count - 1);
    kfree(space->regions);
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
    bool private_writable = *slot & PTE_WRITE && !(fork->region->flags & REGION_SHARED);
    if (private_writable && fork->copies_left) {
        fork->copies_left--;
        void *copy = memcpy(page_alloc(), entry_page(*slot), PAGE_SIZE);
        paging_set(fork->child, child_slot, address, entry_make(copy, fork->region->protection));
        return;
    }
    if (private_writable)
        paging_set(parent, slot, address, *slot & ~(u64)PTE_WRITE);
    page_get(entry_page(*slot));
    paging_set(fork->child, child_slot, address, *slot);
}

struct space *space_fork(struct space *parent)
{
    struct space *child = space_create();
    child->layout = parent->layout;
    for (size_t i = 0; i < parent->region_count; i++) {
        const struct region *region = parent->regions[i];
        if (region->flags & REGION_DONT_FORK)
            continue;
        insert_region(child, child->region_count, region);
        child->mapped_bytes += region->end - region->start;
    }

    /* From the top, so that the stack and the libraries' data are among the pages copied. */
    struct fork fork = {child, NULL, pages_are_plentiful() ? FORK_COPY_PAGES : 0};
    for (size_t i = child->region_count; i--;) {
        fork.region = child->regions[i];
        if (!(fork.region->flags & REGION_WIPE_ON_FORK))
            paging_visit(parent, fork.region->start, fork.region->end, fork_entry, &fork);
    }
    return child;
}

size_t space_search(const struct space *space, uaddr address)
{
    size_t low = 0, high = space->region_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (space->regions[middle]->end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

struct region *space_region(const struct space *space, uaddr address)
{
    size_t index = space_search(space, address);
    bool found = index < space->region_count && space->regions[index]->start <= address;
    return found ? space->regions[index] : NULL;
}

bool space_is_free(const struct space *space, uaddr start, uaddr end)
{
    size_t index = space_search(space, start);
    return start >= USER_BOTTOM && start < end && end <= USER_TOP &&
           (index == space->region_count || space->regions[index]->start >= end);
}

uaddr space_find_room(const struct space *space, size_t size, uaddr top)
{
    size_t index = space_search(space, top);
    if (index < space->region_count)
        top = MIN(top, space->regions[index]->start);
    while (index--) {
        if (top - space->regions[index]->end >= size)
            return top - size;
        top = space->regions[index]->start;
    }
    return top >= USER_BOTTOM && top - USER_BOTTOM >= size ? top - size : 0;
}

static int split_at(struct space *space, uaddr address)
{
    struct region *region = space_region(space, address);
    if (!region || region->start == address)
        return 0;
    if (space->region_count >= REGIONS_MAX)
        return -ENOMEM;
    struct region upper = *region;
    upper.start = address;
    upper.offset += address - region->start;
    insert_region(space, space_search(space, address) + 1, &upper);
    region->end = address;
    return 0;
}

int space_split(struct space *space, uaddr start, uaddr end)
{
    return split_at(space, start) ?: split_at(space, end);
}

static bool continues(const struct region *lower, const struct region *upper)
{
    return lower->end == upper->start && lower->protection == upper->protection &&
           lower->flags == upper->flags && lower->file == upper->file &&
           (!lower->file || lower->offset + (lower->end - lower->start) == upper->offset);
}

void space_merge(struct space *space, uaddr start, uaddr end)
{
    size_t index = MAX(space_search(space, start), 1);
    while (index < space->region_count && space->regions[index]->start <= end) {
        if (continues(space->regions[index - 1], space->regions[index])) {
            space->regions[index - 1]->end = space->regions[index]->end;
            remove_region(space, index);
        } else {
            index++;
        }
    }
}

int space_unmap(struct space *space, uaddr start, uaddr end)
{
    int error = space_split(space, start, end);
    if (error)
        return error;
    paging_clear(space, start, end);
    size_t index = space_search(space, start);
    while (index < space->region_count && space->regions[index]->start < end) {
        space->mapped_bytes -= space->regions[index]->end - space->regions[index]->start;
        remove_region(space, index);
    }
    return 0;
}

int space_map(struct space *space, const struct region *region)
{
    if (space->region_count >= REGIONS_MAX)
        return -ENOMEM;
    bool occupied = !space_is_free(space, region->start, region->end);
    int error = occupied ? space_unmap(space, region->start, region->end) : 0;
    if (error)
        return error;
    insert_region(space, space_search(space, region->start), region);
    space->mapped_bytes += region->end - region->start;
    space_merge(space, region->start, region->end);
    return 0;
}

void spaces_unmap_inode(const struct inode *inode, u64 first_page)
{
    list_for_each (space, &spaces, struct space, link) {
        for (size_t i = 0; i < space->region_count; i++) {
            const struct region *region = space->regions[i];
            if (!region->file || region->file->inode != inode)
                continue;
            u64 kept = MAX(first_page * PAGE_SIZE, region->offset) - region->offset;
            if (kept < region->end - region->start)
                paging_visit(space, region->start + kept, region->end, paging_drop, NULL);
        }
    }
}

bool spaces_can_write_inode(const struct inode *inode)
{
    list_for_each (space, &spaces, struct space, link) {
        for (size_t i = 0; i < space->region_count; i++) {
            const struct region *region = space->regions[i];
            if ((region->flags & (REGION_SHARED | REGION_NEVER_WRITABLE)) == REGION_SHARED &&
                region->file->inode == inode)
                return true;
        }
    }
    return false;
}

static void drop_if_file(struct space *space, u64 *slot, uaddr address, void *context)
{
    if (*slot & PTE_FILE)
        paging_drop(space, slot, address, context);
}

void spaces_release_file_pages(void)
{
    list_for_each (space, &spaces, struct space, link) {
        for (size_t i = 0; i < space->region_count; i++) {
            const struct region *region = space->regions[i];
            if (region->file)
                paging_visit(space, region->start, region->end, drop_if_file, NULL);
        }
    }
}
