/* Few files have any, so the lists are kept by the mount, under each file's number. */
#include "guest/fs/holes.h"

#include "guest/fs/cache.h"
#include "guest/mm/heap.h"

struct holes {
    size_t count;
    struct erofs_hole each[];
};

static const struct holes *holes_of(const struct inode *inode)
{
    static const struct holes none;
    if (!inode->cache.has_holes)
        return &none;
    return (const struct holes *)index_get(&inode->mount->holes, inode->number);
}

struct erofs_hole *holes_attach(struct inode *inode, size_t count)
{
    struct holes *holes = kalloc(sizeof *holes + count * sizeof holes->each[0]);
    holes->count = count;

    *index_slot(&inode->mount->holes, inode->number) = (u64)holes;
    inode->cache.has_holes = true;
    return holes->each;
}

void holes_detach(struct inode *inode)
{
    if (!inode->cache.has_holes)
        return;

    kfree((void *)holes_of(inode));
    index_remove(&inode->mount->holes, inode->number);
    inode->cache.has_holes = false;
}

/* The first hole that ends after that page, or NULL. */
static const struct erofs_hole *hole_from(const struct inode *inode, u64 number)
{
    const struct holes *holes = holes_of(inode);
    size_t low = 0;
    size_t high = holes->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (holes->each[middle].end > number)
            high = middle;
        else
            low = middle + 1;
    }
    return low < holes->count ? &holes->each[low] : NULL;
}

u64 lower_next_data(const struct inode *inode, u64 number)
{
    const struct erofs_hole *hole = hole_from(inode, number);
    if (hole && hole->first <= number)
        number = hole->end;
    return MIN(number, pages_in(inode->lower_size));
}

u64 lower_next_hole(const struct inode *inode, u64 number)
{
    u64 end = pages_in(inode->lower_size);
    const struct erofs_hole *hole = hole_from(inode, number);
    if (!hole)
        return end;
    return MIN(MAX(number, hole->first), end);
}

u64 lower_data_pages(const struct inode *inode)
{
    /* The file may have been cut short since. */
    u64 end = pages_in(inode->lower_size);
    u64 pages = end;

    const struct holes *holes = holes_of(inode);
    for (size_t i = 0; i < holes->count; i++)
        pages -= MIN(holes->each[i].end, end) - MIN(holes->each[i].first, end);
    return pages;
}
