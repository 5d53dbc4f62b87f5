/*
 * The pages that serve as page tables.
 *
 * Under shadow paging the host write-protects every page that has served as a table, and will not
 * map the 2 MiB around it as one. So tables come from a pool of their own, which grows in runs, and
 * never go back to being data.
 */
#pragma once

#include "guest/lib/types.h"

/* An empty table. Like any allocation, it may run reclaim. */
u64 *table_alloc(void);
/* Makes a table of a page of data, whose one reference it takes. The caller fills it. */
u64 *table_adopt(void *page);
void table_free(u64 *table);
size_t tables_in_use(void);

/* One whole store, which the host can emulate without giving up its shadow of the table. */
static inline void table_store(u64 *slot, u64 entry)
{
    *(volatile u64 *)slot = entry;
}
