/*
 * Whole trees of page tables: the kernel's map of RAM, which every tree shares, and each address
 * space's tree from its start to its end.
 *
 * Only ring 0 can switch trees or flush translations, and getting there costs about 30 µs under
 * PVM. The kernel never uses an application's addresses, so it can put both off: it notes what has
 * gone stale, and paging_activate does the work once, on the way back to the application.
 *
 * PVM also emulates each write to a table of tables. So a process that ends leaves its tree,
 * emptied of pages, to the next one, whose layout is much the same.
 */
#include "guest/x86_64/tree.h"

#include "guest/x86_64/entry.h"
#include "guest/x86_64/table_pool.h"

#define KERNEL_SLOT (TABLE_ENTRIES - 1)

#define SPARE_TREES_MAX   4
#define SPARE_TREE_TABLES 64

/* In tables.S: the tree that the CPU starts with, and the table under its KERNEL_SLOT. */
extern u64 boot_root[], kernel_directories[];

/* The physical address of the pages set aside for mapping RAM, one for each further GiB. */
static u64 next_directory;

static bool boot_root_taken;
static u64 *spare_trees[SPARE_TREES_MAX];
static size_t spare_tree_count;

/* The tree that the CPU is using. */
static struct {
    u64 *root;
    uaddr stale_start, stale_end; /* the end is 0 if nothing is stale */
    size_t tables_to_retire;      /* not 0 if its address space has ended */
} active = {.root = boot_root, .stale_start = USER_TOP};

u64 paging_init(u64 first_free, u64 ram_end)
{
    size_t further_gibs = (ram_end - 1) / GIB - first_free / GIB;
    next_directory = first_free;
    return first_free + further_gibs * PAGE_SIZE;
}

void paging_map_ram(u64 physical)
{
    u64 *slot = &kernel_directories[physical / GIB];
    if (*slot)
        return;

    u64 *directory = kernel_address(next_directory);
    for (size_t i = 0; i < TABLE_ENTRIES; i++)
        directory[i] = (align_down(physical, GIB) + i * HUGE_SIZE) | PTE_TABLE | PTE_HUGE;
    table_store(slot, next_directory | PTE_TABLE);
    next_directory += PAGE_SIZE;
}

void paging_create(struct space *space)
{
    if (spare_tree_count) {
        space->root = spare_trees[--spare_tree_count];
    } else if (!boot_root_taken) {
        /* The first program runs on the tree that is loaded already. */
        space->root = boot_root;
        boot_root_taken = true;
    } else {
        space->root = table_alloc();
        space->root[KERNEL_SLOT] = physical_address(kernel_directories) | PTE_TABLE;
    }
}

/* The application has the lower half of the root. */
static size_t application_entries(unsigned level)
{
    return level == ROOT_LEVEL ? TABLE_ENTRIES / 2 : TABLE_ENTRIES;
}

/* Drops every page beneath a table, and keeps the tables. Returns how many, with this one. */
static size_t release_pages(u64 *table, unsigned level)
{
    size_t tables = 1;
    for (size_t i = 0; i < application_entries(level); i++) {
        u64 entry = table[i];
        if (!entry)
            continue;

        if (level && !(entry & PTE_HUGE)) {
            tables += release_pages(entry_page(entry), level - 1);
            continue;
        }

        for (size_t offset = 0; offset < level_span(level); offset += PAGE_SIZE)
            page_put((char *)entry_page(entry) + offset);
        table_store(&table[i], 0);
    }
    return tables;
}

static void free_tree(u64 *table, unsigned level)
{
    for (size_t i = 0; level && i < application_entries(level); i++)
        if (table[i])
            free_tree(entry_page(table[i]), level - 1);
    table_free(table);
}

/* The tree is empty of pages, and the CPU is not using it. */
static void retire_tree(u64 *root, size_t tables)
{
    if (tables <= SPARE_TREE_TABLES && spare_tree_count < SPARE_TREES_MAX)
        spare_trees[spare_tree_count++] = root;
    else
        free_tree(root, ROOT_LEVEL);
}

void paging_destroy(struct space *space)
{
    size_t tables = release_pages(space->root, ROOT_LEVEL);

    /* The kernel's own code is mapped through the active tree, so that one must stay for now. */
    if (space->root == active.root)
        active.tables_to_retire = tables;
    else
        retire_tree(space->root, tables);
}

void tree_mark_stale(const struct space *space, uaddr start, uaddr end)
{
    /* Loading another tree flushes everything anyway. */
    if (space->root != active.root)
        return;

    active.stale_start = MIN(active.stale_start, start);
    active.stale_end = MAX(active.stale_end, end);
}

void paging_activate(struct space *space)
{
    size_t stale_pages = 0;
    if (active.stale_end)
        stale_pages = (active.stale_end - active.stale_start) / PAGE_SIZE;

    if (space->root != active.root || stale_pages > INVALIDATE_MAX)
        cpu_load_root(physical_address(space->root));
    else if (stale_pages)
        cpu_invalidate_pages(active.stale_start, stale_pages);

    if (active.tables_to_retire)
        retire_tree(active.root, active.tables_to_retire);

    active.root = space->root;
    active.stale_start = USER_TOP;
    active.stale_end = 0;
    active.tables_to_retire = 0;
}
