/*
 * Whole trees of page tables: the kernel's map of RAM, and each address space's tree from its start
 * to its end.
 *
 * Only ring 0 can switch trees or flush translations, and getting there costs about 30 µs under
 * PVM. The kernel never uses an application's addresses, so it can put both off: it notes for each
 * vCPU what has gone stale, and that vCPU does the work once, on its way back to the application.
 * So to shoot down another vCPU's translations is only to recall it into the kernel.
 *
 * PVM also emulates each write to a table of tables. So a process that ends leaves its tree,
 * emptied of pages, to the next one, whose layout is much the same.
 *
 * Ring 3 has no register to tell it which vCPU it is on: FS and GS are the application's, and under
 * PVM rdtscp names the host's CPU. So each further vCPU has its own map of the kernel, in which one
 * page is private, and its own copy of the root of each tree that it runs. All the tables beneath
 * the application's half of those roots are shared.
 */
#include "guest/x86_64/tree.h"

#include "guest/abi/machine.h"
#include "guest/kernel/lock.h"
#include "guest/mm/heap.h"
#include "guest/x86_64/entry.h"
#include "guest/x86_64/table_pool.h"

#define KERNEL_SLOT (TABLE_ENTRIES - 1)

#define SPARE_TREES_MAX   4
#define SPARE_TREE_TABLES 64

struct tree {
    u64 holders;             /* the vCPUs that have it loaded, or may not yet have left it */
    size_t tables_to_retire; /* not 0 once its address space has ended */
    u64 *roots[]; /* for each vCPU, or NULL. That of vCPU 0 is the address space's own. */
};

/* In tables.S: the tree that vCPU 0 starts with, the table under its KERNEL_SLOT, and the next. */
extern u64 boot_root[], kernel_directories[], first_directory[];
extern char private_page[]; /* from kernel.ld */

/* The physical address of the pages set aside for mapping RAM, one for each further GiB. */
static u64 next_directory;

static struct tree *spare_trees[SPARE_TREES_MAX];
static size_t spare_tree_count;

/* What this vCPU has yet to do in ring 0: load a root, or else invalidate some pages. */
static VCPU_PRIVATE struct {
    const u64 *root;
    uaddr first_page;
    size_t pages;
} plan;

/* The tree that this vCPU had loaded before its last plan, and still counts as holding. */
static VCPU_PRIVATE struct tree *tree_left;

static u64 entry_of_table(const u64 *table)
{
    return physical_address(table) | PTE_TABLE;
}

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
    table_store(slot, entry_of_table(directory));
    vcpus_for_each (vcpu, vcpus_started & ~1UL)
        table_store(&vcpu->arch.directories[physical / GIB], *slot);
    next_directory += PAGE_SIZE;
}

static void copy_entries(u64 *to, const u64 *from, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (from[i])
            table_store(&to[i], from[i]);
}

u64 *tree_map_kernel(struct vcpu *vcpu)
{
    /* All first, since an allocation may add to the map that is copied. */
    void *private = page_alloc_zeroed();
    u64 *pages = table_alloc();
    u64 *directory = table_alloc();
    u64 *directories = table_alloc();
    u64 *root = table_alloc();

    /* The kernel lies in the first huge page of RAM, which is split for the private page's sake. */
    for (size_t i = 0; i < TABLE_ENTRIES; i++)
        pages[i] = (MACHINE_RAM_BASE + i * PAGE_SIZE) | PTE_TABLE;
    pages[physical_address(private_page) % HUGE_SIZE / PAGE_SIZE] = entry_of_table(private);

    copy_entries(directory, first_directory, TABLE_ENTRIES);
    directory[MACHINE_RAM_BASE % GIB / HUGE_SIZE] = entry_of_table(pages);
    copy_entries(directories, kernel_directories, TABLE_ENTRIES);
    directories[MACHINE_RAM_BASE / GIB] = entry_of_table(directory);
    root[KERNEL_SLOT] = entry_of_table(directories);

    vcpu->arch.directories = directories;
    return root;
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

static void free_tables(u64 *table, unsigned level)
{
    for (size_t i = 0; level && i < application_entries(level); i++)
        if (table[i])
            free_tables(entry_page(table[i]), level - 1);
    table_free(table);
}

/* The kernel's own code is mapped through a loaded tree, so it stays until all vCPUs have left. */
static void retire_if_unused(struct tree *tree)
{
    size_t tables = tree->tables_to_retire;
    if (!tables || tree->holders)
        return;

    if (tables <= SPARE_TREE_TABLES && spare_tree_count < SPARE_TREES_MAX) {
        tree->tables_to_retire = 0;
        spare_trees[spare_tree_count++] = tree;
        return;
    }

    free_tables(tree->roots[0], ROOT_LEVEL);
    for (size_t i = 1; i < boot.cpus; i++)
        if (tree->roots[i])
            table_free(tree->roots[i]);
    kfree(tree);
}

static void release_tree_left(void)
{
    if (!tree_left)
        return;

    tree_left->holders &= ~this_vcpu->bit;
    retire_if_unused(tree_left);
    tree_left = NULL;
}

static struct tree *create_tree(void)
{
    struct tree *tree = kalloc(sizeof *tree + boot.cpus * sizeof tree->roots[0]);
    if (vcpus[0]->arch.tree) {
        tree->roots[0] = table_alloc();
        tree->roots[0][KERNEL_SLOT] = entry_of_table(kernel_directories);
        return tree;
    }

    /* The first program runs on the tree that is loaded already. */
    tree->roots[0] = boot_root;
    tree->holders = vcpus[0]->bit;
    vcpus[0]->arch.tree = tree;
    return tree;
}

void paging_create(struct space *space)
{
    release_tree_left();
    space->tree = spare_tree_count ? spare_trees[--spare_tree_count] : create_tree();
    space->root = space->tree->roots[0];
}

void paging_destroy(struct space *space)
{
    space->tree->tables_to_retire = release_pages(space->root, ROOT_LEVEL);
    retire_if_unused(space->tree);
}

void tree_store(const struct space *space, u64 *slot, u64 entry)
{
    table_store(slot, entry);
    if (align_down((u64)slot, PAGE_SIZE) != (u64)space->root)
        return;

    /* Guard: roots-stay-alike */
    for (size_t i = 1; i < boot.cpus; i++)
        if (space->tree->roots[i])
            table_store(&space->tree->roots[i][slot - space->root], entry);
}

void paging_hold_still(const struct space *space)
{
    u64 others = space->tree->holders & ~this_vcpu->bit;
    vcpus_for_each (vcpu, others)
        if (vcpu->arch.tree != space->tree)
            others &= ~vcpu->bit;
    if (others)
        vcpus_recall(others);
}

static void add_stale(struct arch_vcpu *arch, uaddr start, uaddr end)
{
    arch->stale_start = arch->stale_end ? MIN(arch->stale_start, start) : start;
    arch->stale_end = MAX(arch->stale_end, end);
}

void tree_mark_stale(const struct space *space, uaddr start, uaddr end)
{
    /* Loading another tree flushes everything anyway. */
    if (this_vcpu->arch.tree == space->tree)
        add_stale(&this_vcpu->arch, start, end);

    u64 others = space->tree->holders & ~this_vcpu->bit;
    if (!others)
        return;

    /* Guard: shootdown-recalls */
    paging_hold_still(space);

    /* Guard: shootdown-flushes */
    vcpus_for_each (vcpu, others)
        if (vcpu->arch.tree == space->tree)
            add_stale(&vcpu->arch, start, end);
}

static const u64 *own_root(struct tree *tree)
{
    u64 **root = &tree->roots[this_vcpu_number];
    if (!*root) {
        u64 *copy = table_alloc();
        copy_entries(copy, tree->roots[0], application_entries(ROOT_LEVEL));
        table_store(&copy[KERNEL_SLOT], entry_of_table(this_vcpu->arch.directories));
        *root = copy;
    }
    return *root;
}

void paging_plan(struct space *space)
{
    struct arch_vcpu *arch = &this_vcpu->arch;
    struct tree *tree = space->tree;
    release_tree_left();

    if (tree != arch->tree) {
        plan.root = own_root(tree);
        tree_left = arch->tree;
        arch->tree = tree;
        tree->holders |= this_vcpu->bit;
    } else if (arch->stale_end) {
        plan.first_page = arch->stale_start;
        plan.pages = (arch->stale_end - arch->stale_start) / PAGE_SIZE;
        if (plan.pages > INVALIDATE_MAX)
            plan.root = own_root(tree);
    }
    arch->stale_end = 0;
}

void paging_carry_out(void)
{
    if (plan.root)
        cpu_load_root(physical_address(plan.root));
    else if (plan.pages)
        cpu_invalidate_pages(plan.first_page, plan.pages);

    plan.root = NULL;
    plan.pages = 0;
}

void paging_activate(struct space *space)
{
    const struct arch_vcpu *arch = &this_vcpu->arch;
    if (arch->tree == space->tree && !arch->stale_end)
        return;

    paging_plan(space);
    paging_carry_out();
    release_tree_left();
}
