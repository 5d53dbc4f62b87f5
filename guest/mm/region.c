/*
 * The regions are in a list, for stepping through them, and in a treap: a search tree by address
 * that stays shallow by also being a heap by a hash of each node. Each node knows the widest gap in
 * its subtree, so the search for room passes over whole subtrees that have none.
 */
#include "guest/mm/region.h"

#include "guest/mm/layout.h"

enum side {
    LOWER,
    HIGHER,
};

static u64 priority(const struct region *region)
{
    u64 hash = (u64)region * 0x9e3779b97f4a7c15;
    return (hash ^ hash >> 29) * 0xbf58476d1ce4e5b9;
}

static uaddr end_of(const struct region *region)
{
    return region ? region->end : USER_BOTTOM;
}

static size_t gap_below(const struct region *region)
{
    return region->start - end_of(region_previous(region));
}

static size_t widest_gap(const struct region *subtree)
{
    return subtree ? subtree->widest_gap : 0;
}

static void measure(struct region *region)
{
    size_t beneath = MAX(widest_gap(region->children[LOWER]), widest_gap(region->children[HIGHER]));
    region->widest_gap = MAX(gap_below(region), beneath);
}

/* After a change to a region's gap, or to what is beneath it. It may be NULL. */
static void measure_upwards(struct region *region)
{
    for (; region; region = region->parent)
        measure(region);
}

static enum side side_of(const struct region *region)
{
    return region->parent->children[HIGHER] == region ? HIGHER : LOWER;
}

/* The pointer that leads to a region. */
static struct region **holder_of(struct regions *set, const struct region *region)
{
    if (!region->parent)
        return &set->root;
    return &region->parent->children[side_of(region)];
}

/* Makes a region the parent of its parent, which keeps their order. */
static void rotate_up(struct regions *set, struct region *region)
{
    struct region *parent = region->parent;
    enum side side = side_of(region);
    struct region *between = region->children[!side];

    *holder_of(set, parent) = region;
    region->parent = parent->parent;
    region->children[!side] = parent;
    parent->parent = region;
    parent->children[side] = between;
    if (between)
        between->parent = parent;

    measure(parent);
    measure(region);
}

void regions_insert(struct regions *set, struct region *region)
{
    struct region *parent = NULL, *previous = NULL;
    struct region **holder = &set->root;
    while (*holder) {
        parent = *holder;
        enum side side = region->start > parent->start ? HIGHER : LOWER;
        if (side == HIGHER)
            previous = parent;
        holder = &parent->children[side];
    }

    *holder = region;
    region->parent = parent;
    region->children[LOWER] = region->children[HIGHER] = NULL;
    list_insert_after(&set->list, previous ? &previous->link : NULL, &region->link);
    set->count++;

    /* The next region, whose gap has shrunk, is above a new leaf, so this covers it too. */
    measure_upwards(region);
    while (region->parent && priority(region) > priority(region->parent))
        rotate_up(set, region);
}

static struct region *child_to_promote(const struct region *region)
{
    struct region *lower = region->children[LOWER], *higher = region->children[HIGHER];
    if (!lower || !higher)
        return lower ? lower : higher;
    return priority(lower) > priority(higher) ? lower : higher;
}

void regions_remove(struct regions *set, struct region *region)
{
    for (struct region *child; (child = child_to_promote(region));)
        rotate_up(set, child);

    /* It is a leaf now, so the next region, whose gap grows, is above it. */
    *holder_of(set, region) = NULL;
    list_remove(&set->list, &region->link);
    set->count--;
    measure_upwards(region->parent);
}

void regions_resize(struct region *region, uaddr start, uaddr end)
{
    if (start != region->start) {
        region->start = start;
        measure_upwards(region);
    }
    if (end != region->end) {
        region->end = end;
        measure_upwards(region_next(region));
    }
}

struct region *regions_from(const struct regions *set, uaddr address)
{
    struct region *found = NULL;
    for (struct region *region = set->root; region;) {
        if (region->end > address) {
            found = region;
            region = region->children[LOWER];
        } else {
            region = region->children[HIGHER];
        }
    }
    return found;
}

/* The highest region that starts before `limit` and has `size` bytes free just below it. */
static const struct region *find_gap(const struct region *subtree, size_t size, uaddr limit)
{
    if (widest_gap(subtree) < size)
        return NULL;

    if (subtree->start < limit) {
        const struct region *higher = find_gap(subtree->children[HIGHER], size, limit);
        if (higher)
            return higher;
        if (gap_below(subtree) >= size)
            return subtree;
    }
    return find_gap(subtree->children[LOWER], size, limit);
}

uaddr regions_find_room(const struct regions *set, size_t size, uaddr top)
{
    /* The highest gap is the only one that `top` may cut short. */
    const struct region *above = regions_from(set, top);
    uaddr floor = end_of(above ? region_previous(above) : regions_last(set));
    if (above)
        top = MIN(top, above->start);
    if (top >= floor && top - floor >= size)
        return top - size;

    const struct region *found = find_gap(set->root, size, top);
    return found ? found->start - size : 0;
}
