/*
 * Four-level page tables. Under shadow paging the host write-protects every page that has served as
 * a table, and will not map the 2 MiB around it as one. So tables come from a pool of their own and
 * never go back to being data. Each write to a table of tables is emulated, so a process that ends
 * leaves its tree, emptied, to the next, whose layout is much the same.
 */
#include "guest/mm/paging.h"

#include <linux/mman.h>

#include "guest/lib/string.h"
#include "guest/x86_64/cpu.h"

#define ROOT_LEVEL        3
#define KERNEL_SLOT       (TABLE_ENTRIES - 1)
#define POOL_GROWTH       32
#define POOL_GROWTH_LEAST 8

/* Empty tables are left in place until this many are in use. */
#define TABLES_TO_SPARE   128
#define SPARE_TREES_MAX   4
#define SPARE_TREE_TABLES 64

extern u64 boot_root[], kernel_directories[];

static u64 spare_directories;
static bool boot_root_taken;

static u64 *active_root = boot_root;
static uaddr stale_start = USER_TOP, stale_end;

static size_t tables_in_use;
static u64 *fresh_tables;
static size_t fresh_count;
static u64 *free_tables; /* linked through entry 0, which is then never present */

static u64 *spare_trees[SPARE_TREES_MAX];
static size_t spare_tree_count;

/* One whole store, which the host can emulate without giving up its shadow of the table. */
static void store(u64 *slot, u64 entry)
{
    *(volatile u64 *)slot = entry;
}

u64 paging_init(u64 first_free, u64 ram_end)
{
    spare_directories = first_free;
    return first_free + ((ram_end - 1) / GIB - first_free / GIB) * PAGE_SIZE;
}

void paging_map_ram(u64 physical)
{
    if (kernel_directories[physical / GIB])
        return;
    u64 *directory = kernel_address(spare_directories);
    for (size_t i = 0; i < TABLE_ENTRIES; i++)
        directory[i] = (align_down(physical, GIB) + i * HUGE_SIZE) | PTE_TABLE | PTE_HUGE;
    store(&kernel_directories[physical / GIB], spare_directories | PTE_TABLE);
    spare_directories += PAGE_SIZE;
}

void paging_grow_pool(void)
{
    fresh_tables = page_try_alloc_run(POOL_GROWTH);
    fresh_count = fresh_tables ? POOL_GROWTH : POOL_GROWTH_LEAST;
    fresh_tables = fresh_tables ?: page_alloc_run(POOL_GROWTH_LEAST);
}

static u64 *table_alloc(void)
{
    tables_in_use++;
    u64 *table = free_tables;
    if (table) {
        free_tables = (u64 *)table[0];
        return memset(table, 0, PAGE_SIZE);
    }
    if (!fresh_count)
        paging_grow_pool();
    fresh_count--;
    fresh_tables += TABLE_ENTRIES;
    return fresh_tables - TABLE_ENTRIES;
}

static void table_free(u64 *table)
{
    tables_in_use--;
    store(table, (u64)free_tables);
    free_tables = table;
}

static size_t span(unsigned level)
{
    return PAGE_SIZE << 9 * level;
}

static u64 *slot_in(u64 *table, unsigned level, uaddr address)
{
    return &table[address / span(level) % TABLE_ENTRIES];
}

static void mark_stale(const struct space *space, uaddr start, uaddr end)
{
    if (space->root != active_root)
        return;
    stale_start = MIN(stale_start, start);
    stale_end = MAX(stale_end, end);
}

u64 entry_make(const void *page, unsigned protection)
{
    return physical_address(page) | PTE_ALWAYS | (protection ? PTE_PRESENT : 0) |
           (protection & PROT_WRITE ? PTE_WRITE : 0) |
           (protection & PROT_EXEC ? 0 : PTE_NO_EXECUTE);
}

void paging_create(struct space *space)
{
    if (spare_tree_count) {
        space->root = spare_trees[--spare_tree_count];
        return;
    }
    space->root = boot_root_taken ? table_alloc() : boot_root;
    if (boot_root_taken)
        space->root[KERNEL_SLOT] = physical_address(kernel_directories) | PTE_TABLE;
    boot_root_taken = true;
}

static size_t entries_in(unsigned level)
{
    return level == ROOT_LEVEL ? TABLE_ENTRIES / 2 : TABLE_ENTRIES;
}

/* Returns how many tables there are, with this one. */
static size_t release_pages(u64 *table, unsigned level)
{
    size_t tables = 1;
    for (size_t i = 0; i < entries_in(level); i++) {
        if (!table[i])
            continue;
        if (level && !(table[i] & PTE_HUGE)) {
            tables += release_pages(entry_page(table[i]), level - 1);
            continue;
        }
        for (size_t offset = 0; offset < span(level); offset += PAGE_SIZE)
            page_put((char *)entry_page(table[i]) + offset);
        store(&table[i], 0);
    }
    return tables;
}

static void free_tree(u64 *table, unsigned level)
{
    for (size_t i = 0; level && i < entries_in(level); i++)
        if (table[i])
            free_tree(entry_page(table[i]), level - 1);
    table_free(table);
}

static void retire_tree(u64 *root, size_t tables)
{
    if (tables <= SPARE_TREE_TABLES && spare_tree_count < SPARE_TREES_MAX)
        spare_trees[spare_tree_count++] = root;
    else
        free_tree(root, ROOT_LEVEL);
}

/* The CPU may still be using an emptied tree, which is then retired once another is active. */
static size_t tables_to_retire;

void paging_destroy(struct space *space)
{
    size_t tables = release_pages(space->root, ROOT_LEVEL);
    if (space->root == active_root)
        tables_to_retire = tables;
    else
        retire_tree(space->root, tables);
}

void paging_activate(struct space *space)
{
    size_t stale_pages = stale_end ? (stale_end - stale_start) / PAGE_SIZE : 0;
    if (space->root != active_root || stale_pages > INVALIDATE_MAX)
        cpu_load_root(physical_address(space->root));
    else if (stale_pages)
        cpu_invalidate_pages(stale_start, stale_pages);
    if (tables_to_retire)
        retire_tree(active_root, tables_to_retire);
    tables_to_retire = 0;
    active_root = space->root;
    stale_start = USER_TOP;
    stale_end = 0;
}

/* The entry at `level`, or the one above it at which the walk ends. */
static u64 walk(const struct space *space, uaddr address, unsigned level)
{
    u64 entry = *slot_in(space->root, ROOT_LEVEL, address);
    for (unsigned at = ROOT_LEVEL; at > level && entry && !(entry & PTE_HUGE); at--)
        entry = *slot_in(entry_page(entry), at - 1, address);
    return entry;
}

u64 paging_lookup(const struct space *space, uaddr address)
{
    u64 entry = walk(space, address, 0);
    if (entry & PTE_HUGE)
        return (entry & ~(u64)PTE_HUGE) + align_down(address % HUGE_SIZE, PAGE_SIZE);
    return entry;
}

static bool is_empty(const u64 *table)
{
    for (size_t i = 0; i < TABLE_ENTRIES; i++)
        if (table[i])
            return false;
    return true;
}

bool paging_is_vacant(const struct space *space, uaddr address)
{
    u64 entry = walk(space, address, 1);
    return !entry || (!(entry & PTE_HUGE) && is_empty(entry_page(entry)));
}

bool paging_is_huge(const struct space *space, uaddr address)
{
    return walk(space, address, 1) & PTE_HUGE;
}

/* The table beneath a slot, made if there is none, and from the huge page if there is one. */
static u64 *descend(struct space *space, u64 *slot, uaddr address)
{
    if (*slot && !(*slot & PTE_HUGE))
        return entry_page(*slot);
    u64 *table = table_alloc();
    if (*slot) {
        for (size_t i = 0; i < TABLE_ENTRIES; i++)
            table[i] = (*slot & ~(u64)PTE_HUGE) + i * PAGE_SIZE;
        address = align_down(address, HUGE_SIZE);
        mark_stale(space, address, address + HUGE_SIZE);
    }
    store(slot, physical_address(table) | PTE_TABLE);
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

static void count_resident(struct space *space, long pages)
{
    space->resident_pages += (size_t)pages;
    space->peak_resident_pages = MAX(space->peak_resident_pages, space->resident_pages);
}

/* Puts `entry` in the place of an empty table. */
static void replace_table(struct space *space, u64 *slot, uaddr address, u64 entry)
{
    u64 *table = entry_page(*slot);
    store(slot, entry);
    table_free(table);
    mark_stale(space, address, address + HUGE_SIZE);
}

void paging_set_huge(struct space *space, uaddr address, u64 entry)
{
    u64 *slot = make_slot(space, address, 1);
    if (*slot)
        replace_table(space, slot, address, entry | PTE_HUGE);
    else
        store(slot, entry | PTE_HUGE);
    count_resident(space, HUGE_PAGES);
}

void paging_set(struct space *space, u64 *slot, uaddr address, u64 entry)
{
    u64 old = *slot;
    if (entry == old)
        return;
    /* A translation that only allows too little costs at most one needless fault. */
    u64 widened = (old | (entry & PTE_WRITE)) & (entry | ~PTE_NO_EXECUTE);
    if (old & PTE_PRESENT && entry != widened)
        mark_stale(space, address, address + PAGE_SIZE);
    count_resident(space, (entry != 0) - (old != 0));
    store(slot, entry);
}

struct visit {
    struct space *space;
    paging_visitor *visitor;
    void *context;
    bool clears;
};

static void drop_huge(struct space *space, u64 *slot, uaddr address)
{
    for (size_t i = 0; i < HUGE_PAGES; i++)
        page_put((char *)entry_page(*slot) + i * PAGE_SIZE);
    count_resident(space, -(long)HUGE_PAGES);
    store(slot, 0);
    mark_stale(space, address, address + HUGE_SIZE);
}

static void visit_table(const struct visit *visit, u64 *table, unsigned level, uaddr start,
                        uaddr end)
{
    for (uaddr at = start, next; at < end; at = next) {
        next = MIN(end, align_down(at, span(level)) + span(level));
        u64 *slot = slot_in(table, level, at);
        if (!*slot)
            continue;
        if (!level) {
            visit->visitor(visit->space, slot, at, visit->context);
        } else if (*slot & PTE_HUGE &&
                   (*slot & PTE_FILE || (visit->clears && next - at == HUGE_SIZE))) {
            drop_huge(visit->space, slot, align_down(at, HUGE_SIZE));
        } else {
            visit_table(visit, descend(visit->space, slot, at), level - 1, at, next);
            /* Programs that scatter their mappings, as V8 does, would leave tables without end. */
            if (visit->clears && tables_in_use > TABLES_TO_SPARE && is_empty(entry_page(*slot)))
                replace_table(visit->space, slot, at, 0);
        }
    }
}

void paging_visit(struct space *space, uaddr start, uaddr end, paging_visitor *visit, void *context)
{
    visit_table(&(struct visit){space, visit, context, false}, space->root, ROOT_LEVEL, start, end);
}

void paging_drop(struct space *space, u64 *slot, uaddr address, void *context)
{
    (void)context;
    page_put(entry_page(*slot));
    paging_set(space, slot, address, 0);
}

void paging_clear(struct space *space, uaddr start, uaddr end)
{
    visit_table(&(struct visit){space, paging_drop, NULL, true}, space->root, ROOT_LEVEL, start,
                end);
}
