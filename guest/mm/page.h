/*
 * Pages of RAM, named by their address in the kernel's map of all RAM.
 *
 * Allocation never fails and never sleeps. When RAM is short it takes pages back (pressure.c). So
 * any allocation may unmap and free any page of a file or a process to which the caller holds no
 * reference.
 */
#pragma once

#include "guest/lib/types.h"
#include "guest/mm/layout.h"

#define HUGE_PAGES 512UL
#define HUGE_SIZE  (HUGE_PAGES * PAGE_SIZE)

void pages_init(u64 first_free, u64 ram_end);

/* A new page has one reference. Successive pages tend to be adjacent. */
void *page_alloc(void);
void *page_alloc_zeroed(void);
/* A new page with the same contents. The caller holds a reference to `page`. */
void *page_copy(const void *page);
/* Adjacent zeroed pages, each with its own reference. `count` is at most HUGE_PAGES / 2. */
void *page_alloc_run(size_t count);
/* The same, or NULL if it would take reclaim. */
void *page_try_alloc_run(size_t count);
/* HUGE_PAGES aligned, zeroed pages, or NULL unless there is memory to spare. */
void *page_try_alloc_huge(void);

void page_get(void *page);
void page_put(void *page);
u32 page_references(const void *page);
/* Sixteen bits for the use of whoever allocated the page. */
u16 *page_tag(const void *page);

/* Lets the few pages that are kept for an emergency be used, until more are free again. */
void pages_open_reserve(void);

/* Fills the free pages that have been used with zeros. */
void pages_clear_free(void);

size_t pages_total(void);
size_t pages_free(void);

/* Whether memory may be spent on what is only likely to be needed. */
static inline bool pages_are_plentiful(void)
{
    return pages_free() > pages_total() / 2;
}

/* These work for any kernel memory: pages, the heap, stacks and static data. */
static inline u64 physical_address(const void *pointer)
{
    return (u64)pointer - KERNEL_MAP_BASE;
}

static inline void *kernel_address(u64 physical)
{
    return (void *)(physical + KERNEL_MAP_BASE);
}
