#include "guest/x86_64/table_pool.h"

#include "guest/lib/string.h"
#include "guest/mm/paging.h"

#define POOL_GROWTH       32
#define POOL_GROWTH_LEAST 8

static size_t in_use;

/* What is left of the newest run. These have never been used, so they are still zero. */
static u64 *fresh;
static size_t fresh_count;

/* Linked through entry 0. A page's address has a clear low bit, so that entry is never present. */
static u64 *free_list;

void paging_grow_pool(void)
{
    fresh_count = POOL_GROWTH;
    fresh = page_try_alloc_run(fresh_count);
    if (fresh)
        return;

    fresh_count = POOL_GROWTH_LEAST;
    fresh = page_try_alloc_run(fresh_count);
    if (fresh)
        return;

    /* To insist on a run could get a process killed while there are single pages to be had. */
    fresh = page_alloc_zeroed();
    fresh_count = 1;
}

u64 *table_alloc(void)
{
    in_use++;

    u64 *table = free_list;
    if (table) {
        free_list = (u64 *)table[0];
        return memset(table, 0, PAGE_SIZE);
    }

    if (!fresh_count)
        paging_grow_pool();
    table = fresh;
    fresh += TABLE_ENTRIES;
    fresh_count--;
    return table;
}

u64 *table_adopt(void *page)
{
    in_use++;
    return page;
}

void table_free(u64 *table)
{
    in_use--;
    table_store(table, (u64)free_list);
    free_list = table;
}

size_t tables_in_use(void)
{
    return in_use;
}
