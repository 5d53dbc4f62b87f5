/* A set of page numbers. Listing and emptying it cost by its members, not by its range. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct page_set {
    uint64_t *bits;
    uint32_t *pages;
    size_t count, room;
    uint64_t end; /* above every page that has ever been a member */
};

/* For pages below `limit`. */
void page_set_init(struct page_set *set, uint64_t limit);
void page_set_add(struct page_set *set, uint64_t page);
void page_set_clear(struct page_set *set);
