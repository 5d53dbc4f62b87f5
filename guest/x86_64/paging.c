/*
 * The entries of an address space's page tables: finding, making, changing and visiting them.
 * mm/paging.h has the contract, and tree.h the shape of the tables.
 *
 * Two things hold throughout. An entry that is not zero holds one reference to each page that it
 * maps. And whenever a change takes a right away, or moves a page, the range is marked stale, so
 * that every vCPU forgets it before it runs the application again. Marking also recalls the vCPUs
 * that run in this address space, so it must come before the old page is put to any other use.
 *
 * Making a table allocates, and so may run reclaim, which comes back into this file to drop pages.
 * It never frees a table, so a pointer to a slot stays good. But the slot may have become zero, and
 * a huge page may have become a table.
 */
#include "guest/mm/paging.h"

#include "guest/x86_64/table_pool.h"
#include "guest/x86_64/tree.h"

/* Empty tables are left in place until this many are in use. */
#define TABLES_TO_SPARE 128

/* A huge page is quicker than its parts, so it is split only to gain at least this many. */
#define SPLIT_GAIN_LEAST 32

static u64 *slot_in(u64 *table, unsigned level, uaddr address)
{
    /* gcc would really divide by level_span, for each address that a system call takes. */
    return &table[(address >> level_shift(level)) % TABLE_ENTRIES];
}

/* For an entry above level 0. */
static bool leads_to_table(u64 entry)
{
    return entry && !(entry & PTE_HUGE);
}

/* The entry for one of the small pages that make up a huge one. */
static u64 part_of_huge(u64 entry, size_t index)
{
    return (entry & ~(u64)PTE_HUGE) + index * PAGE_SIZE;
}

static bool is_empty(const u64 *table)
{
    for (size_t i = 0; i < TABLE_ENTRIES; i++)
        if (table[i])
            return false;
    return true;
}

static void count_resident(struct space *space, long pages)
{
    space->resident_pages += (size_t)pages;
    space->peak_resident_pages = MAX(space->peak_resident_pages, space->resident_pages);
}

static void mark_huge_stale(const struct space *space, uaddr address)
{
    uaddr start = align_down(address, HUGE_SIZE);
    tree_mark_stale(space, start, start + HUGE_SIZE);
}

/* The entry at `level`, or the one above it at which the walk ends. */
static u64 walk(const struct space *space, uaddr address, unsigned level)
{
    u64 entry = *slot_in(space->root, ROOT_LEVEL, address);
#pragma GCC unroll 3
    for (unsigned at = ROOT_LEVEL; at > level; at--) {
        if (!leads_to_table(entry))
            break;
        entry = *slot_in(entry_page(entry), at - 1, address);
    }
    return entry;
}

u64 paging_lookup(const struct space *space, uaddr address)
{
    u64 entry = walk(space, address, 0);
    if (entry & PTE_HUGE)
        return part_of_huge(entry, address % HUGE_SIZE / PAGE_SIZE);
    return entry;
}

uaddr paging_next_mapped(const struct space *space, uaddr start, uaddr end)
{
    while (start < end) {
        unsigned level = ROOT_LEVEL;
        u64 entry = *slot_in(space->root, level, start);
        while (level && leads_to_table(entry))
            entry = *slot_in(entry_page(entry), --level, start);
        if (entry)
            return start;

        start = align_down(start, level_span(level)) + level_span(level);
    }
    return end;
}

bool paging_is_vacant(const struct space *space, uaddr address)
{
    u64 entry = walk(space, address, HUGE_LEVEL);
    if (leads_to_table(entry))
        return is_empty(entry_page(entry));
    return !entry;
}

bool paging_is_huge(const struct space *space, uaddr address)
{
    return walk(space, address, HUGE_LEVEL) & PTE_HUGE;
}

/* The table beneath a slot. It is made if there is none, from the huge page if there is one. */
static u64 *descend(struct space *space, u64 *slot, uaddr address)
{
    if (leads_to_table(*slot))
        return entry_page(*slot);

    /* The slot is read again after this, since reclaim may have dropped or split a huge page. */
    u64 *table = table_alloc();
    if (leads_to_table(*slot)) {
        table_free(table);
        return entry_page(*slot);
    }

    if (*slot) {
        for (size_t i = 0; i < TABLE_ENTRIES; i++)
            table[i] = part_of_huge(*slot, i);
        mark_huge_stale(space, address);
    }

    tree_store(space, slot, physical_address(table) | PTE_TABLE);
    return table;
}

static u64 *make_slot(struct space *space, uaddr address, unsigned level)
{
    u64 *table = space->root;
    for (unsigned at = ROOT_LEVEL; at > level; at--)
        table = descend(space, slot_in(table, at, address), address);
    return slot_in(table, level, address);
}

u64 *paging_entry(struct space *space, uaddr address)
{
    return make_slot(space, address, 0);
}

/* Puts `entry` in the place of an empty table, which the CPU may have cached the way to. */
static void replace_table(struct space *space, u64 *slot, uaddr address, u64 entry)
{
    u64 *table = entry_page(*slot);
    mark_huge_stale(space, address);
    tree_store(space, slot, entry);
    table_free(table);
}

void paging_set_huge(struct space *space, uaddr address, u64 entry)
{
    u64 *slot = make_slot(space, address, HUGE_LEVEL);
    if (*slot)
        replace_table(space, slot, address, entry | PTE_HUGE);
    else
        table_store(slot, entry | PTE_HUGE);
    count_resident(space, HUGE_PAGES);
}

/* Whether `entry` maps the same page as `old`, and allows at least as much. */
static bool only_adds_rights(u64 old, u64 entry)
{
    if (entry & PTE_WRITE)
        old |= PTE_WRITE;
    if (!(entry & PTE_NO_EXECUTE))
        old &= ~PTE_NO_EXECUTE;
    return old == entry;
}

void paging_set(struct space *space, u64 *slot, uaddr address, u64 entry)
{
    u64 old = *slot;
    if (entry == old)
        return;

    /* An old translation that only allows too little costs at most one needless fault. */
    if (entry_is_present(old) && !only_adds_rights(old, entry))
        tree_mark_stale(space, address, address + PAGE_SIZE);

    count_resident(space, (entry != 0) - (old != 0));
    table_store(slot, entry);
}

void paging_drop(struct space *space, u64 *slot, uaddr address, void *context)
{
    (void)context;
    page_put(entry_page(*slot));
    paging_set(space, slot, address, 0);
}

static void drop_huge(struct space *space, u64 *slot, uaddr address)
{
    for (size_t i = 0; i < HUGE_PAGES; i++)
        page_put((char *)entry_page(*slot) + i * PAGE_SIZE);

    count_resident(space, -(long)HUGE_PAGES);
    table_store(slot, 0);
    mark_huge_stale(space, address);
}

struct visit {
    struct space *space;
    paging_visitor *visitor;
    void *context;
    bool clears; /* it is paging_clear */
};

/* Whether a visit to `size` bytes of a huge page drops all of it, rather than splitting it. */
static bool drops_whole(const struct visit *visit, u64 entry, size_t size)
{
    /* Reclaim visits file pages and cannot allocate a table. They can simply fault again. */
    if (entry_is_file(entry))
        return true;
    return visit->clears && size == HUGE_SIZE;
}

static void visit_table(const struct visit *visit, u64 *table, unsigned level, uaddr start,
                        uaddr end)
{
    for (uaddr at = start, next; at < end; at = next) {
        next = MIN(end, align_down(at, level_span(level)) + level_span(level));
        u64 *slot = slot_in(table, level, at);
        if (!*slot)
            continue;

        if (level == 0) {
            visit->visitor(visit->space, slot, at, visit->context);
            continue;
        }
        if (*slot & PTE_HUGE && drops_whole(visit, *slot, next - at)) {
            drop_huge(visit->space, slot, at);
            continue;
        }

        u64 *beneath = descend(visit->space, slot, at);
        visit_table(visit, beneath, level - 1, at, next);

        /* Programs that scatter their mappings, as V8 does, would leave tables without end. */
        if (visit->clears && tables_in_use() > TABLES_TO_SPARE && is_empty(beneath))
            replace_table(visit->space, slot, at, 0);
    }
}

void paging_visit(struct space *space, uaddr start, uaddr end, paging_visitor *visitor,
                  void *context)
{
    const struct visit visit = {.space = space, .visitor = visitor, .context = context};
    visit_table(&visit, space->root, ROOT_LEVEL, start, end);
}

void paging_clear(struct space *space, uaddr start, uaddr end)
{
    const struct visit visit = {.space = space, .visitor = paging_drop, .clears = true};
    visit_table(&visit, space->root, ROOT_LEVEL, start, end);
}

/* Splits a huge page with no allocation, by giving up its part number `spare` to be the table. */
static void split_in_place(struct space *space, u64 *slot, uaddr address, size_t spare)
{
    u64 huge = *slot;
    u64 *table = table_adopt(entry_page(part_of_huge(huge, spare)));
    for (size_t i = 0; i < TABLE_ENTRIES; i++)
        table[i] = i == spare ? 0 : part_of_huge(huge, i);

    count_resident(space, -1);
    table_store(slot, physical_address(table) | PTE_TABLE);
    mark_huge_stale(space, address);
}

/* Drops a huge page, or splits it so that some parts can be dropped, or leaves it alone. */
static void release_huge(struct space *space, u64 *slot, uaddr address, bool (*can_go)(u64 entry))
{
    size_t count = 0;
    size_t last = 0;
    for (size_t i = 0; i < HUGE_PAGES; i++) {
        if (can_go(part_of_huge(*slot, i))) {
            count++;
            last = i;
        }
    }

    if (count == HUGE_PAGES)
        drop_huge(space, slot, address);
    else if (count >= SPLIT_GAIN_LEAST &&
             page_references(entry_page(part_of_huge(*slot, last))) == 1)
        split_in_place(space, slot, address, last);
}

static void release_under(struct space *space, u64 *table, unsigned level, uaddr start, uaddr end,
                          bool (*can_go)(u64 entry))
{
    for (uaddr at = start, next; at < end; at = next) {
        next = MIN(end, align_down(at, level_span(level)) + level_span(level));
        u64 *slot = slot_in(table, level, at);
        if (!*slot)
            continue;

        if (level == 0) {
            if (can_go(*slot))
                paging_drop(space, slot, at, NULL);
            continue;
        }

        if (*slot & PTE_HUGE)
            release_huge(space, slot, at, can_go);
        if (leads_to_table(*slot))
            release_under(space, entry_page(*slot), level - 1, at, next, can_go);
    }
}

void paging_release(struct space *space, uaddr start, uaddr end, bool (*can_go)(u64 entry))
{
    /* `can_go` may judge a page by what it holds. */
    /* Guard: reclaim-holds-still */
    paging_hold_still(space);

    release_under(space, space->root, ROOT_LEVEL, start, end, can_go);
}
