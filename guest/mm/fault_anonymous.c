/*
 * Faults in anonymous memory; fault.c says how faults work. All that is decided here is how much to
 * map. A page that is mapped and never used wastes memory, and one that is not mapped costs another
 * fault, so the choice goes by how the neighbourhood has been used and by how much memory is free.
 */
#include "guest/mm/window.h"

#define ZERO_WINDOW (HUGE_PAGES / 4)

static bool is_mapped(const struct space *space, uaddr address)
{
    return paging_lookup(space, address) != 0;
}

static void fill(struct space *space, const struct region *region, struct range range)
{
    u64 *slot = paging_entry(space, range.start);
    for (uaddr at = range.start; at < range.end; at += PAGE_SIZE, slot++)
        if (!*slot)
            paging_set(space, slot, at, entry_make(page_alloc_zeroed(), region->protection));
}

/* Pages that are only ever read can all be this one. It costs a second fault if they are not. */
static void fill_with_zero_page(struct space *space, const struct region *region,
                                struct range range)
{
    static void *zero_page;
    if (!zero_page)
        zero_page = page_alloc_zeroed();

    u64 *slot = paging_entry(space, range.start);
    for (uaddr at = range.start; at < range.end; at += PAGE_SIZE, slot++) {
        if (*slot)
            continue;
        page_get(zero_page);
        paging_set(space, slot, at, entry_make(zero_page, read_only(region)));
    }
}

/* Memory that follows 1 MiB in full use is likely to be used in full too. */
static bool deserves_huge_page(const struct space *space, const struct region *region, uaddr start)
{
    const size_t evidence = HUGE_SIZE / 2;
    if (start < region->start + evidence || start + HUGE_SIZE > region->end)
        return false;
    if (!paging_is_vacant(space, start))
        return false;

    for (uaddr at = start - evidence; at < start; at += ANONYMOUS_WINDOW * PAGE_SIZE)
        if (!is_mapped(space, at))
            return false;
    return true;
}

static bool try_huge_page(struct space *space, const struct region *region, uaddr address)
{
    uaddr start = align_down(address, HUGE_SIZE);
    if (!deserves_huge_page(space, region, start))
        return false;

    void *pages = page_try_alloc_huge();
    if (!pages)
        return false;

    paging_set_huge(space, start, entry_make(pages, region->protection));
    return true;
}

/* The more of a table is in use, the wider the window, most of all when it fills in order. */
static size_t window_by_use(struct space *space, const struct region *region, uaddr address)
{
    struct range table = window(region, address, HUGE_PAGES);
    const u64 *slot = paging_entry(space, table.start);
    size_t used = 0;
    for (uaddr at = table.start; at < table.end; at += PAGE_SIZE, slot++)
        used += *slot != 0;

    if (is_mapped(space, address - PAGE_SIZE))
        used *= 4;

    size_t pages = ANONYMOUS_WINDOW;
    while (2 * pages <= MIN(used, HUGE_PAGES))
        pages *= 2;
    return pages;
}

static size_t choose_window(struct space *space, const struct region *region, uaddr address)
{
    bool follows_use = is_mapped(space, address - PAGE_SIZE);
    if (free_share_below(16))
        return follows_use ? ANONYMOUS_WINDOW : 1;

    bool is_alone = !follows_use && !is_mapped(space, address + PAGE_SIZE);
    if (is_alone && free_share_below(2))
        return 1;
    return window_by_use(space, region, address);
}

void fault_in_anonymous(struct space *space, const struct region *region, uaddr address, bool write)
{
    if (!write && free_share_below(2)) {
        fill_with_zero_page(space, region, window(region, address, ZERO_WINDOW));
        return;
    }

    if (!free_share_below(16) && try_huge_page(space, region, address))
        return;

    size_t pages = choose_window(space, region, address);
    fill(space, region, window(region, address, pages));
}

void populate_anonymous(struct space *space, const struct region *region, struct range range)
{
    /* Filling a range that is in a huge page would split it for nothing. */
    if (!paging_is_huge(space, range.start))
        fill(space, region, range);
}
