/*
 * The regions of an address space, in order of address. None overlaps another. Finding one, adding
 * or removing one, and finding room for one each take time in the logarithm of their number.
 */
#pragma once

#include "guest/lib/list.h"

struct file;

enum region_flag {
    REGION_SHARED = 1,
    REGION_NEVER_WRITABLE = 2, /* shared, from a file that is open only for reading */
    REGION_STACK = 4,
    REGION_DONT_FORK = 8,
    REGION_WIPE_ON_FORK = 16,
    REGION_VDSO = 32,
    REGION_SHORTCUTS = 64,
};

struct region {
    uaddr start, end;    /* once it is in a set, only regions_resize changes these */
    unsigned protection; /* PROT_* */
    unsigned flags;
    struct file *file; /* NULL for private anonymous memory */
    u64 offset;        /* in the file, of `start` */

    /* The rest is region.c's. */
    struct link link;
    struct region *parent, *children[2];
    size_t widest_gap; /* of those just below each region in this subtree */
};

/* A zeroed set is empty. */
struct regions {
    struct list list;
    struct region *root;
    size_t count;
};

/* The body may remove or free the region, but not the one after it. */
#define regions_for_each(item, set) list_for_each (item, &(set)->list, struct region, link)

/* These give NULL past the end. */
static inline struct region *region_next(const struct region *region)
{
    return list_item(region->link.next, struct region, link);
}

static inline struct region *region_previous(const struct region *region)
{
    return list_item(region->link.previous, struct region, link);
}

static inline struct region *regions_last(const struct regions *set)
{
    return list_item(set->list.last, struct region, link);
}

/* The first region that ends after `address`, or NULL. */
struct region *regions_from(const struct regions *set, uaddr address);
/* The highest place for `size` bytes below `top`, or 0. */
uaddr regions_find_room(const struct regions *set, size_t size, uaddr top);

/* None of these allocates or frees. The caller sees to it that nothing overlaps. */
void regions_insert(struct regions *set, struct region *region);
void regions_remove(struct regions *set, struct region *region);
void regions_resize(struct region *region, uaddr start, uaddr end);
