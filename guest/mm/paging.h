/*
 * Page tables; pte.h describes their entries. Each vCPU flushes its stale translations once,
 * on its way to the application: the kernel itself never uses an application's addresses.
 */
#pragma once

#include "guest/mm/page.h"
#include "guest/mm/pte.h"
#include "guest/mm/space.h"

/* Sets pages aside at `first_free` for mapping RAM, and returns the address after them. */
u64 paging_init(u64 first_free, u64 ram_end);
/* Sees that the kernel can reach a physical address. */
void paging_map_ram(u64 physical);
/* Sets pages aside for tables. Done at boot, this puts them in the huge page of the first ones. */
void paging_grow_pool(void);

void paging_create(struct space *space);
/* Releases every page and table. */
void paging_destroy(struct space *space);
/* Makes this vCPU see the address space, as it is now. */
void paging_activate(struct space *space);
/* The same in two steps. The first may allocate, and the second needs no lock. */
void paging_plan(struct space *space);
void paging_carry_out(void);
/* Sees that no thread runs in the address space for as long as the caller keeps the lock. */
void paging_hold_still(const struct space *space);

/* The entry in force at an address, or 0. A huge one is narrowed to that page. */
u64 paging_lookup(const struct space *space, uaddr address);
/* The first address from `start` on that has an entry, or `end` if none before that has. */
uaddr paging_next_mapped(const struct space *space, uaddr start, uaddr end);
/* Where an entry is, after making tables or splitting a huge page as needed. */
u64 *paging_entry(struct space *space, uaddr address);
/* Whether nothing is mapped in the huge page around an address, as paging_set_huge requires. */
bool paging_is_vacant(const struct space *space, uaddr address);
bool paging_is_huge(const struct space *space, uaddr address);
void paging_set_huge(struct space *space, uaddr address, u64 entry);

/* Stores an entry, noting what must be flushed. It takes and drops no reference. */
void paging_set(struct space *space, u64 *slot, uaddr address, u64 entry);

/*
 * Calls `visitor` for each entry in the range that is not zero. It splits anonymous huge pages, so
 * it may allocate, except in a file's region. A file's huge page is dropped instead, to fault
 * again.
 */
typedef void paging_visitor(struct space *space, u64 *slot, uaddr address, void *context);
void paging_visit(struct space *space, uaddr start, uaddr end, paging_visitor *visitor,
                  void *context);

/* A visitor that empties the entry. */
void paging_drop(struct space *space, u64 *slot, uaddr address, void *context);
/* Empties a range, and may free the tables that this leaves empty. */
void paging_clear(struct space *space, uaddr start, uaddr end);
/*
 * For reclaim: empties the entries in a range that `can_go` picks. It makes no allocation and frees
 * no table. A huge page that reaches outside the range is judged as a whole.
 */
void paging_release(struct space *space, uaddr start, uaddr end, bool (*can_go)(u64 entry));
