#include "devices/page_set.h"

#include "base/alloc.h"

void page_set_init(struct page_set *set, uint64_t limit)
{
    *set = (struct page_set){.bits = xcalloc(limit / 64 + 1, sizeof *set->bits)};
}

void page_set_add(struct page_set *set, uint64_t page)
{
    if (set->bits[page / 64] >> page % 64 & 1)
        return;
    set->bits[page / 64] |= 1ULL << page % 64;
    if (set->count == set->room) {
        set->room = MAX(2 * set->room, 1024);
        set->pages = xreallocarray(set->pages, set->room, sizeof *set->pages);
    }
    set->pages[set->count++] = (uint32_t)page;
    set->end = MAX(set->end, page + 1);
}

void page_set_clear(struct page_set *set)
{
    while (set->count > 0)
        set->bits[set->pages[--set->count] / 64] = 0;
}
