/*
 * A fault that has to read costs as much as twenty or thirty more pages, and a dynamic linker
 * touches the same parts of every object: the tables of symbols and relocations at its start, the
 * data that it relocates, and the two ends of the code, where .init, .plt and .fini are. So those
 * are read in one exit. Then all of the object that is in memory is mapped, and a program that has
 * run before takes no fault on its files.
 */
#include "guest/mm/object.h"

#include "guest/fs/cache.h"
#include "guest/fs/file.h"
#include "guest/mm/fault.h"
#include "guest/mm/page.h"

#define SEGMENTS_MAX 8

/* The most pages of each sort of segment that are read whole. */
#define TABLES_MAX          4096UL
#define MIXED_TABLES_MAX    256UL /* with constants in the same segment */
#define DATA_MAX            512UL
#define PROGRAM_SEGMENT_MAX 128UL
#define LIBRARY_SEGMENT_MAX 16UL

/* Of longer segments, the pages that are read from the start. */
#define TABLES_START 32UL
#define CODE_START   3UL

struct plan {
    struct page_range ranges[2 * SEGMENTS_MAX];
    size_t count;
};

static struct page_range pages_of(const struct region *region)
{
    return (struct page_range){region->offset / PAGE_SIZE,
                               (region->end - region->start) / PAGE_SIZE};
}

static bool is_small_data(const struct region *region)
{
    return region->protection & PROT_WRITE && pages_of(region).count <= DATA_MAX;
}

static void plan_segment(struct plan *plan, const struct region *region, enum object_kind kind,
                         bool only_tables)
{
    struct page_range all = pages_of(region);
    bool is_code = region->protection & PROT_EXEC, has_tables = !all.first;
    size_t whole = kind == OBJECT_PROGRAM ? PROGRAM_SEGMENT_MAX : LIBRARY_SEGMENT_MAX;
    if (has_tables && !is_code)
        whole = MIXED_TABLES_MAX;
    if (all.count <= whole || only_tables || is_small_data(region)) {
        plan->ranges[plan->count++] = all;
        return;
    }
    if (has_tables || is_code)
        plan->ranges[plan->count++] =
            (struct page_range){all.first, MIN(all.count, has_tables ? TABLES_START : CODE_START)};
    if (is_code)
        plan->ranges[plan->count++] = (struct page_range){all.first + all.count - 1, 1};
}

static bool is_segment_before(const struct region *region, const struct region *next)
{
    return region->file == next->file && !(region->flags & REGION_SHARED) && next->offset &&
           region->offset <= next->offset;
}

/* GNU ld keeps constants in a segment after the code, which leaves only tables in the first. */
static bool starts_with_only_tables(struct region *const *regions, size_t count)
{
    return count > 3 && !regions[0]->offset && regions[0]->protection == PROT_READ &&
           pages_of(regions[0]).count <= MIN(TABLES_MAX, pages_free() / 4) &&
           regions[1]->protection & PROT_EXEC && regions[count - 2]->protection == PROT_READ;
}

/* Fills `segments` with the regions of the object that ends with `last`, and returns how many. */
static size_t find_segments(struct region *last, struct region *segments[SEGMENTS_MAX])
{
    struct region *first = last;
    size_t count = 1;
    for (; count < SEGMENTS_MAX; count++) {
        struct region *before = region_previous(first);
        if (!before || !is_segment_before(before, first))
            break;
        first = before;
    }

    segments[0] = first;
    for (size_t i = 1; i < count; i++)
        segments[i] = region_next(segments[i - 1]);
    return count;
}

void object_prepare(struct space *space, uaddr address, enum object_kind kind)
{
    struct region *last = space_region(space, address);
    if (!pages_are_plentiful() || !last->file)
        return;

    struct region *segments[SEGMENTS_MAX];
    size_t count = find_segments(last, segments);
    bool only_tables = starts_with_only_tables(segments, count);
    if (only_tables)
        space_map_cached(space, segments[0], true);

    struct plan plan = {0};
    for (size_t i = 0; i < count; i++)
        if (segments[i]->protection)
            plan_segment(&plan, segments[i], kind, only_tables && i == 0);
    struct inode *inode = last->file->inode;
    cache_fetch(inode, plan.ranges, plan.count);

    /* Most objects are loaded only once, so the first load takes its data without a copy. */
    bool takes = !inode->cache.was_loaded;
    inode->cache.was_loaded = true;
    for (size_t i = 0; i < count; i++) {
        if (is_small_data(segments[i]))
            space_copy_cached(space, segments[i], takes);
        else if (!(segments[i]->protection & PROT_WRITE))
            space_map_cached(space, segments[i], false);
    }
}
