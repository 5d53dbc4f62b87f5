/* What the three files that handle faults share: fault.c, fault_file.c and fault_anonymous.c. */
#pragma once

#include "guest/mm/fault.h"
#include "guest/mm/paging.h"

/* How many pages one fault usually maps, of each sort. */
#define ANONYMOUS_WINDOW 16
#define FILE_WINDOW      32
#define COPY_WINDOW      16

struct range {
    uaddr start, end;
};

/*
 * The aligned window of `pages` around an address, cut to the region. `pages` is a power of two, up
 * to HUGE_PAGES, so a window's entries lie side by side in one table.
 */
static inline struct range window(const struct region *region, uaddr address, size_t pages)
{
    uaddr start = align_down(address, pages * PAGE_SIZE);
    uaddr end = start + pages * PAGE_SIZE;
    return (struct range){MAX(start, region->start), MIN(end, region->end)};
}

/* Whether less than one part in `parts` of memory is free. */
static inline bool free_share_below(size_t parts)
{
    return pages_free() < pages_total() / parts;
}

/* What a region allows, less writing. */
static inline unsigned read_only(const struct region *region)
{
    return (region->protection & PROT_EXEC) | PROT_READ;
}

/* Whether so many of its pages were mapped ahead in vain that no more should be. */
bool space_is_sparse(const struct space *space);

/* Each maps the page at `address`, which has no entry, and others around it. */
void fault_in_anonymous(struct space *space, const struct region *region, uaddr address,
                        bool write);
/* This one leaves the entry empty if the file has no such page. */
void fault_in_file(struct space *space, const struct region *region, uaddr address, bool write);

/* Each fills the empty entries of a range within one window of FILE_WINDOW pages. */
void populate_anonymous(struct space *space, const struct region *region, struct range range);
void populate_from_file(struct space *space, const struct region *region, struct range range);
