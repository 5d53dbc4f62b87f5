/*
 * Faults in a file's region; fault.c says how faults work.
 *
 * A read, and any access to a shared region, maps the page cache's own page. The entry is marked as
 * the file's, and reclaim may empty it at any allocation. A write to a private region maps a copy,
 * which is then anonymous memory.
 *
 * A fault that goes to the disk costs as much as reading twenty or thirty more pages. So while
 * memory is plentiful, a read fault reads widely, and then maps all that the cache has for the
 * 2 MiB around it.
 */
#include "guest/fs/cache.h"
#include "guest/fs/file.h"
#include "guest/kernel/resume.h"
#include "guest/mm/idle.h"
#include "guest/mm/window.h"

/* How many pages a fault reads while memory is plentiful. */
#define CODE_READ_WINDOW 128
#define DATA_READ_WINDOW 64
/* And where the pages held count for more than the time taken. */
#define WARM_READ_WINDOW 16
#define IDLE_READ_WINDOW 8

#define DATA_SEGMENT_MAX (4 * MIB)

static u64 page_in_file(const struct region *region, uaddr address)
{
    return (region->offset + address - region->start) / PAGE_SIZE;
}

/* A small, private, writable mapping is a program's data segment: most of it will be written. */
static bool expects_writes(const struct region *region)
{
    bool is_private = !(region->flags & REGION_SHARED);
    bool is_small = region->end - region->start <= DATA_SEGMENT_MAX;
    return region->protection & PROT_WRITE && is_private && is_small;
}

/* Fills an empty entry with a page of the file, and takes over the caller's reference to it. */
static void map_page(struct space *space, const struct region *region, u64 *slot, uaddr address,
                     void *page, bool write)
{
    if (!write) {
        paging_set(space, slot, address, entry_of_file(entry_make(page, read_only(region))));
    } else if (region->flags & REGION_SHARED) {
        paging_set(space, slot, address, entry_of_file(entry_make(page, region->protection)));
    } else {
        paging_set(space, slot, address, entry_make(page_copy(page), region->protection));
        page_put(page);
    }
}

/* Fills the empty entries of a window, as far as the file goes, reading what is not in memory. */
static void fill(struct space *space, const struct region *region, struct range range, bool write)
{
    /* The file is not asked for pages at either end that are mapped already. */
    u64 *slots = paging_entry(space, range.start);
    while (range.start < range.end && *slots) {
        range.start += PAGE_SIZE;
        slots++;
    }
    size_t count = (range.end - range.start) / PAGE_SIZE;
    while (count && slots[count - 1])
        count--;
    if (!count)
        return;

    void *pages[FILE_WINDOW];
    struct file *file = region->file;
    bool writes_file = write && region->flags & REGION_SHARED;
    count =
        file->ops->map_pages(file, page_in_file(region, range.start), count, pages, writes_file);

    for (size_t i = 0; i < count; i++) {
        if (slots[i])
            page_put(pages[i]);
        else
            map_page(space, region, &slots[i], range.start + i * PAGE_SIZE, pages[i], write);
    }
}

void populate_from_file(struct space *space, const struct region *region, struct range range)
{
    fill(space, region, range, expects_writes(region));
}

/* A page that the cache has and the address space lacks. */
struct candidate {
    uaddr address;
    void *page; /* with no reference, so it is good until the next allocation */
    u64 *slot;
};

/* Finds the first one from found->address on, and before `end`. */
static bool find_candidate(struct space *space, const struct region *region, uaddr end,
                           struct candidate *found)
{
    for (; found->address < end; found->address += PAGE_SIZE) {
        u64 from = page_in_file(region, found->address);
        u64 number = from;
        found->page = cache_next_page(region->file->inode, &number, page_in_file(region, end));
        if (!found->page)
            return false;
        found->address += (number - from) * PAGE_SIZE;

        /* Making a table may run reclaim. */
        page_get(found->page);
        found->slot = paging_entry(space, found->address);
        page_put(found->page);

        if (!*found->slot)
            return true;
    }
    return false;
}

static void map_cached(struct space *space, const struct region *region, struct range range)
{
    struct candidate next = {.address = range.start};
    for (; find_candidate(space, region, range.end, &next); next.address += PAGE_SIZE) {
        page_get(next.page);
        map_page(space, region, next.slot, next.address, next.page, false);
    }
}

void space_copy_cached(struct space *space, const struct region *region, bool may_take)
{
    struct inode *inode = region->file->inode;
    struct candidate next = {.address = region->start};
    for (; find_candidate(space, region, region->end, &next); next.address += PAGE_SIZE) {
        bool taken = may_take && cache_give_up(inode, page_in_file(region, next.address));
        if (taken) {
            paging_set(space, next.slot, next.address, entry_make(next.page, region->protection));
        } else {
            page_get(next.page);
            map_page(space, region, next.slot, next.address, next.page, true);
        }
    }
}

/* Maps all of `table` with one entry, if the cache has it, or can read it, as a huge page. */
static bool try_huge_page(struct space *space, const struct region *region, struct range table,
                          bool may_read)
{
    bool fits = table.end - table.start == HUGE_SIZE;
    if (!fits || region->protection & PROT_WRITE || !paging_is_vacant(space, table.start))
        return false;

    char *pages = cache_huge_page(region->file->inode, page_in_file(region, table.start), may_read);
    if (!pages)
        return false;

    for (size_t i = 0; i < HUGE_PAGES; i++)
        page_get(pages + i * PAGE_SIZE);
    paging_set_huge(space, table.start, entry_of_file(entry_make(pages, region->protection)));
    return true;
}

void space_map_cached(struct space *space, const struct region *region, bool reads_huge)
{
    if (region->protection == PROT_NONE)
        return;

    for (uaddr at = region->start; at < region->end;) {
        struct range table = window(region, at, HUGE_PAGES);
        at = table.end;

        if (paging_is_huge(space, table.start))
            continue;
        if (!try_huge_page(space, region, table, reads_huge))
            map_cached(space, region, table);
    }
}

static size_t read_window(const struct region *region)
{
    if (idle_wants_thrift())
        return IDLE_READ_WINDOW;
    if (resume_is_making_warm())
        return WARM_READ_WINDOW;
    if (region->protection & PROT_EXEC)
        return CODE_READ_WINDOW;
    return DATA_READ_WINDOW;
}

/* Reads a wide window, and maps all that is in memory for the table around it. */
static void read_around(struct space *space, const struct region *region, uaddr address)
{
    struct inode *inode = region->file->inode;
    struct range table = window(region, address, HUGE_PAGES);
    size_t pages = read_window(region);

    /* A large program runs through so much of its code that huge pages are worth reading whole. */
    if (try_huge_page(space, region, table, pages == CODE_READ_WINDOW))
        return;

    if (!cache_holds(inode, page_in_file(region, address))) {
        struct range read = window(region, address, pages);
        struct page_range wanted = {
            .first = page_in_file(region, read.start),
            .count = (read.end - read.start) / PAGE_SIZE,
        };
        cache_fetch(inode, &wanted, 1);
    }

    map_cached(space, region, table);
    reclaim_postpone(inode);
}

/*
 * Each page of a write's window is copied or made dirty, and cannot then be taken back. So unless
 * the writes come in order, neighbours are spared where that would fill holes or scarce memory.
 */
static size_t write_window(const struct space *space, const struct region *region, uaddr address)
{
    if (expects_writes(region))
        return COPY_WINDOW;

    bool follows_write = entry_is_writable(paging_lookup(space, address - PAGE_SIZE));
    if (follows_write)
        return COPY_WINDOW;

    struct inode *inode = region->file->inode;
    bool changes_named_file = region->flags & REGION_SHARED && inode->mount != &nameless_mount;
    if (changes_named_file && !cache_is_data(inode, page_in_file(region, address)))
        return 1;
    if (changes_named_file)
        return COPY_WINDOW;

    /* These pages have no disk to go to. */
    bool memory_is_ample = pages_free() + cache_evictable_pages > pages_total() / 4 * 3;
    return memory_is_ample ? COPY_WINDOW : 1;
}

void fault_in_file(struct space *space, const struct region *region, uaddr address, bool write)
{
    /* Copying now spares a second fault at the first write. */
    if (expects_writes(region))
        write = true;

    /* Each step is narrower than the last, and is taken only if that one missed the address. */
    if (!write && pages_are_plentiful())
        read_around(space, region, address);

    if (!paging_lookup(space, address)) {
        size_t pages = write ? write_window(space, region, address) : FILE_WINDOW;
        fill(space, region, window(region, address, pages), write);
    }

    /* A quota may have cut the window short, or reclaim emptied it. */
    if (!paging_lookup(space, address))
        fill(space, region, window(region, address, 1), write);
}
