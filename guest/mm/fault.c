/*
 * A fault costs about 40 µs under PVM, as much as mapping dozens of pages, so each one maps a
 * window around its address. The windows shrink when memory is short.
 */
#include "guest/mm/fault.h"

#include "guest/fs/cache.h"
#include "guest/fs/file.h"
#include "guest/kernel/resume.h"
#include "guest/lib/string.h"
#include "guest/mm/idle.h"
#include "guest/mm/paging.h"
#include "guest/proc/process.h"

#define ANONYMOUS_WINDOW 16
#define FILE_WINDOW      32
#define COPY_WINDOW      16

/* What a fault reads of a file while memory is plentiful. */
#define CODE_READ_WINDOW 128
#define DATA_READ_WINDOW 64
/* And where the pages held count for more than the time taken. */
#define WARM_READ_WINDOW 16
#define IDLE_READ_WINDOW 8

/* A private, writable file mapping up to this size is a data segment: most of it will be written.
 */
#define DATA_SEGMENT_MAX (4 * MIB)

#define STACK_GAP MIB

struct range {
    uaddr start, end;
};

/* The aligned window of `pages`, a power of two, around an address, cut to the region. */
static struct range window(const struct region *region, uaddr address, size_t pages)
{
    uaddr start = align_down(address, pages * PAGE_SIZE);
    return (struct range){MAX(start, region->start), MIN(start + pages * PAGE_SIZE, region->end)};
}

static bool free_share_below(size_t divisor)
{
    return pages_free() < pages_total() / divisor;
}

static void *copy_of(const void *page)
{
    return memcpy(page_alloc(), page, PAGE_SIZE);
}

static u64 page_in_file(const struct region *region, uaddr address)
{
    return (region->offset + address - region->start) / PAGE_SIZE;
}

/* Both of these take a range within one last-level table. */
static void fill_anonymous(struct space *space, const struct region *region, struct range range)
{
    u64 *slot = paging_entry(space, range.start);
    for (uaddr at = range.start; at < range.end; at += PAGE_SIZE, slot++)
        if (!*slot)
            paging_set(space, slot, at, entry_make(page_alloc_zeroed(), region->protection));
}

static void fill_from_file(struct space *space, const struct region *region, struct range range,
                           bool write)
{
    u64 *slot = paging_entry(space, range.start);
    for (; range.start < range.end && *slot; slot++)
        range.start += PAGE_SIZE;
    size_t count = (range.end - range.start) / PAGE_SIZE;
    while (count && slot[count - 1])
        count--;
    if (!count)
        return;

    void *pages[FILE_WINDOW];
    bool shared = region->flags & REGION_SHARED;
    u64 first = page_in_file(region, range.start);
    count = region->file->ops->map_pages(region->file, first, count, pages, write && shared);
    unsigned protection = write ? region->protection : region->protection & ~(unsigned)PROT_WRITE;
    if (region->protection)
        protection |= PROT_READ;
    for (size_t i = 0; i < count; i++) {
        uaddr at = range.start + i * PAGE_SIZE;
        if (!slot[i] && (shared || !write)) {
            paging_set(space, &slot[i], at, entry_make(pages[i], protection) | PTE_FILE);
            continue;
        }
        if (!slot[i])
            paging_set(space, &slot[i], at, entry_make(copy_of(pages[i]), protection));
        page_put(pages[i]);
    }
}

/*
 * Finds the next page from `*at` on that the cache has and the space lacks, and its entry. The page
 * is good until the next allocation.
 */
static void *next_cached(struct space *space, const struct region *region, uaddr *at, uaddr end,
                         u64 **slot)
{
    struct inode *inode = region->file->inode;
    for (; *at < end; *at += PAGE_SIZE) {
        u64 from = page_in_file(region, *at), number = from;
        void *page = cache_next_page(inode, &number, page_in_file(region, end));
        if (!page)
            break;
        *at += (number - from) * PAGE_SIZE;
        page_get(page); /* a new table may take reclaim */
        *slot = paging_entry(space, *at);
        page_put(page);
        if (!**slot)
            return page;
    }
    return NULL;
}

static bool try_huge_file(struct space *space, const struct region *region, struct range table,
                          bool may_read)
{
    if (region->protection & PROT_WRITE || table.end - table.start < HUGE_SIZE ||
        !paging_is_vacant(space, table.start))
        return false;
    char *pages = cache_huge_page(region->file->inode, page_in_file(region, table.start), may_read);
    if (!pages)
        return false;
    for (size_t i = 0; i < HUGE_PAGES; i++)
        page_get(pages + i * PAGE_SIZE);
    paging_set_huge(space, table.start, entry_make(pages, region->protection) | PTE_FILE);
    return true;
}

static void map_cached(struct space *space, const struct region *region, struct range range)
{
    u64 *slot;
    uaddr at = range.start;
    for (void *page; (page = next_cached(space, region, &at, range.end, &slot)); at += PAGE_SIZE) {
        page_get(page);
        paging_set(space, slot, at,
                   entry_make(page, (region->protection & PROT_EXEC) | PROT_READ) | PTE_FILE);
    }
}

void space_map_cached(struct space *space, const struct region *region, bool reads_huge)
{
    for (uaddr at = region->start; at < region->end && region->protection;) {
        struct range table = window(region, at, HUGE_PAGES);
        if (!paging_is_huge(space, at) && !try_huge_file(space, region, table, reads_huge))
            map_cached(space, region, table);
        at = table.end;
    }
}

void space_copy_cached(struct space *space, const struct region *region, bool may_take)
{
    u64 *slot;
    uaddr at = region->start;
    for (void *page; (page = next_cached(space, region, &at, region->end, &slot));
         at += PAGE_SIZE) {
        if (may_take && cache_give_up(region->file->inode, page_in_file(region, at))) {
            paging_set(space, slot, at, entry_make(page, region->protection));
            continue;
        }
        page_get(page);
        paging_set(space, slot, at, entry_make(copy_of(page), region->protection));
        page_put(page);
    }
}

static size_t read_window(const struct region *region)
{
    if (idle_wants_thrift())
        return IDLE_READ_WINDOW;
    if (resume_is_making_warm())
        return WARM_READ_WINDOW;
    return region->protection & PROT_EXEC ? CODE_READ_WINDOW : DATA_READ_WINDOW;
}

/* Reads a wide window, and maps all that is in memory for the table around it. */
static void read_around(struct space *space, const struct region *region, uaddr address)
{
    struct inode *inode = region->file->inode;
    struct range table = window(region, address, HUGE_PAGES);
    size_t pages = read_window(region);
    /* A large program runs through so much of its code that huge pages are worth reading whole. */
    if (try_huge_file(space, region, table, pages == CODE_READ_WINDOW))
        return;
    if (!cache_holds(inode, page_in_file(region, address))) {
        struct range read = window(region, address, pages);
        struct page_range wanted = {page_in_file(region, read.start),
                                    (read.end - read.start) / PAGE_SIZE};
        cache_fetch(inode, &wanted, 1);
    }
    map_cached(space, region, table);
    reclaim_postpone(inode);
}

static bool expects_writes(const struct region *region)
{
    return region->protection & PROT_WRITE && !(region->flags & REGION_SHARED) &&
           region->end - region->start <= DATA_SEGMENT_MAX;
}

static void fault_in_file(struct space *space, const struct region *region, uaddr address,
                          bool write)
{
    write |= expects_writes(region);
    if (!write && pages_are_plentiful())
        read_around(space, region, address);
    size_t pages = write ? COPY_WINDOW : FILE_WINDOW;
    if (!paging_lookup(space, address))
        fill_from_file(space, region, window(region, address, pages), write);
    /* A quota may have cut the window short, or reclaim emptied it. */
    if (!paging_lookup(space, address))
        fill_from_file(space, region, window(region, address, 1), write);
}

/* Memory that follows 2 MiB in full use is likely to be used in full too. */
static bool try_huge(struct space *space, const struct region *region, uaddr address)
{
    uaddr start = align_down(address, HUGE_SIZE);
    if (start < region->start + HUGE_SIZE / 2 || start + HUGE_SIZE > region->end ||
        !paging_is_vacant(space, start))
        return false;
    for (uaddr at = start - HUGE_SIZE / 2; at < start; at += ANONYMOUS_WINDOW * PAGE_SIZE)
        if (!paging_lookup(space, at))
            return false;
    void *pages = page_try_alloc_huge();
    if (pages)
        paging_set_huge(space, start, entry_make(pages, region->protection));
    return pages;
}

/* The more of a table is in use, the wider the window, most of all when it fills in order. */
static size_t anonymous_window(struct space *space, const struct region *region, uaddr address)
{
    struct range table = window(region, address, HUGE_PAGES);
    const u64 *slot = paging_entry(space, table.start);
    size_t used = 0, pages = ANONYMOUS_WINDOW;
    for (uaddr at = table.start; at < table.end; at += PAGE_SIZE)
        used += *slot++ != 0;
    if (paging_lookup(space, address - PAGE_SIZE))
        used *= 4;
    while (2 * pages <= MIN(used, HUGE_PAGES))
        pages *= 2;
    return pages;
}

/* Pages that are only ever read can all be this one. It costs a second fault if they are not. */
static void fill_with_zero_page(struct space *space, const struct region *region,
                                struct range range)
{
    static void *zero_page;
    zero_page = zero_page ?: page_alloc_zeroed();
    u64 *slot = paging_entry(space, range.start);
    for (uaddr at = range.start; at < range.end; at += PAGE_SIZE, slot++) {
        if (*slot)
            continue;
        page_get(zero_page);
        paging_set(space, slot, at,
                   entry_make(zero_page, (region->protection & PROT_EXEC) | PROT_READ));
    }
}

static void fault_in_anonymous(struct space *space, const struct region *region, uaddr address,
                               bool write)
{
    if (!write && free_share_below(2)) {
        fill_with_zero_page(space, region, window(region, address, HUGE_PAGES / 4));
    } else if (free_share_below(16)) {
        bool sequential = paging_lookup(space, address - PAGE_SIZE);
        fill_anonymous(space, region, window(region, address, sequential ? ANONYMOUS_WINDOW : 1));
    } else if (!try_huge(space, region, address)) {
        bool sparse = free_share_below(2) && !paging_lookup(space, address - PAGE_SIZE) &&
                      !paging_lookup(space, address + PAGE_SIZE);
        size_t pages = sparse ? 1 : anonymous_window(space, region, address);
        fill_anonymous(space, region, window(region, address, pages));
    }
}

static void make_private(struct space *space, const struct region *region, u64 *slot, uaddr address)
{
    void *page = entry_page(*slot);
    if (!(*slot & PTE_FILE) && page_references(page) == 1) {
        paging_set(space, slot, address, entry_make(page, region->protection));
        return;
    }
    paging_set(space, slot, address, 0); /* the reference is ours now, out of reclaim's reach */
    paging_set(space, slot, address, entry_make(copy_of(page), region->protection));
    page_put(page);
}

static void copy_on_write(struct space *space, const struct region *region, uaddr address)
{
    struct range range = window(region, address, free_share_below(4) ? 1 : COPY_WINDOW);
    u64 *slot = paging_entry(space, range.start);
    for (uaddr at = range.start; at < range.end; at += PAGE_SIZE, slot++)
        if (*slot && !(*slot & PTE_WRITE))
            make_private(space, region, slot, at);
}

void space_unshare_page(struct space *space, uaddr address)
{
    address = align_down(address, PAGE_SIZE);
    u64 *slot = paging_entry(space, address);
    if (space_fault(space, address, ACCESS_READ) == FAULT_NONE)
        make_private(space, space_region(space, address), slot, address);
}

static void drop_if_read_only(struct space *space, u64 *slot, uaddr address, void *context)
{
    if (!(*slot & PTE_WRITE))
        paging_drop(space, slot, address, context);
}

static struct region *grow_stack(struct space *space, uaddr address)
{
    size_t index = space_search(space, address);
    if (index == space->region_count || !(space->regions[index]->flags & REGION_STACK))
        return NULL;
    struct region *stack = space->regions[index];
    u64 limit = MIN(current->process->limits[RLIMIT_STACK].rlim_cur, VDSO_ADDRESS);
    uaddr floor = MAX(align_up(VDSO_ADDRESS - limit, PAGE_SIZE),
                      (index ? space->regions[index - 1]->end : 0) + STACK_GAP);
    if (address < floor)
        return NULL;
    uaddr start = MAX(floor, align_down(address, 4 * ANONYMOUS_WINDOW * PAGE_SIZE));
    space->mapped_bytes += stack->start - start;
    stack->start = start;
    return stack;
}

enum fault space_fault(struct space *space, uaddr address, enum access access)
{
    address = align_down(address, PAGE_SIZE);
    const struct region *region = space_region(space, address) ?: grow_stack(space, address);
    if (!region)
        return FAULT_UNMAPPED;
    if (access == ACCESS_READ ? !region->protection : !(region->protection & access))
        return FAULT_FORBIDDEN;

    bool write = access == ACCESS_WRITE;
    if (write && region->flags & REGION_SHARED) {
        /* The file must hear that its pages are to be written. */
        struct range range = window(region, address, COPY_WINDOW);
        paging_visit(space, range.start, range.end, drop_if_read_only, NULL);
    }
    u64 entry = paging_lookup(space, address);
    if (!entry && region->file)
        fault_in_file(space, region, address, write);
    else if (!entry)
        fault_in_anonymous(space, region, address, write);
    else if (write && !(entry & PTE_WRITE))
        copy_on_write(space, region, address);

    /* Copying its neighbours may have had this page reclaimed. */
    if (entry && !paging_lookup(space, address))
        fault_in_file(space, region, address, write);
    return paging_lookup(space, address) ? FAULT_NONE : FAULT_NO_DATA;
}

void space_populate(struct space *space, uaddr start, uaddr end)
{
    const struct region *region = space_region(space, start);
    for (uaddr at = start, next; at < end && region->protection; at = next) {
        next = MIN(end, window(region, at, FILE_WINDOW).end);
        if (region->file)
            fill_from_file(space, region, (struct range){at, next}, expects_writes(region));
        else if (!paging_lookup(space, at) || !paging_lookup(space, next - PAGE_SIZE))
            fill_anonymous(space, region, (struct range){at, next});
    }
}
