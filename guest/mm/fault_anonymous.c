/*
 * Faults in anonymous memory; fault.c says how faults work. All that is decided here is how much to
 * map. A page that is mapped and never used wastes memory, and one that is not mapped costs another
 * fault, so the choice goes by how the neighbourhood has been used and by how much memory is free.
 *
 * A wrong guess must not get a process killed, so under pressure unused pages are taken back. Every
 * entry is marked dirty from the start, for speed, so "unused" can only mean "holds nothing but
 * zeros". Such a page can always go, since a fault brings it back the same.
 *
 * An address space that has lost many pages in that way is sparse, and the guessing stops. From
 * then on it gets only the pages that it touches, and keeps them. So a process that fills memory
 * with zeros still meets the limit.
 */
#include "guest/mm/pressure.h"
#include "guest/mm/window.h"

#define ZERO_WINDOW (HUGE_PAGES / 4)

/* Pages that are only ever read can all be this one. It costs a second fault if they are not. */
static void *zero_page;

static bool holds_only_zeros(const u64 *page)
{
    for (size_t i = 0; i < PAGE_SIZE / sizeof *page; i++)
        if (page[i])
            return false;
    return true;
}

bool space_is_sparse(const struct space *space)
{
    return space->unused_pages_lost >= pages_total() / 8;
}

static bool is_unused(u64 entry)
{
    const void *page = entry_page(entry);
    if (page == zero_page)
        return false;

    /* The kernel may be holding it in order to write to it. */
    if (entry_is_writable(entry) && page_references(page) > 1)
        return false;
    return holds_only_zeros(page);
}

void space_release_unused_pages(struct space *space)
{
    if (space_is_sparse(space))
        return;

    size_t before = space->resident_pages;
    regions_for_each (region, &space->regions)
        if (!region->file)
            paging_release(space, region->start, region->end, is_unused);
    space->unused_pages_lost += before - space->resident_pages;
}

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

static void fill_with_zero_page(struct space *space, const struct region *region,
                                struct range range)
{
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
    pressure_note_mapped_ahead(HUGE_PAGES);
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

static bool holds_data(const struct space *space, uaddr address)
{
    u64 entry = paging_lookup(space, address);
    return entry && !holds_only_zeros(entry_page(entry));
}

static size_t choose_window(struct space *space, const struct region *region, uaddr address)
{
    if (space_is_sparse(space))
        return holds_data(space, address - PAGE_SIZE) ? ANONYMOUS_WINDOW : 1;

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
    if (!write && (free_share_below(2) || space_is_sparse(space))) {
        fill_with_zero_page(space, region, window(region, address, ZERO_WINDOW));
        return;
    }

    bool may_be_huge = !free_share_below(16) && !space_is_sparse(space);
    if (may_be_huge && try_huge_page(space, region, address))
        return;

    size_t pages = choose_window(space, region, address);
    fill(space, region, window(region, address, pages));
    pressure_note_mapped_ahead(pages - 1);

    /* It holds only zeros so far, so filling the rest of the window may have taken it back. */
    if (pages > 1 && !is_mapped(space, address))
        fill(space, region, window(region, address, 1));
}

void populate_anonymous(struct space *space, const struct region *region, struct range range)
{
    /* Filling a range that is in a huge page would split it for nothing. */
    if (!paging_is_huge(space, range.start))
        fill(space, region, range);
}
