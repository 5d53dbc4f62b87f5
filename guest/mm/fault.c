/*
 * Page faults. An address space's regions say what should be at each address, and its page tables
 * are filled from them on demand. space_fault finds the region, checks the access against it, and
 * then does one of three things:
 *
 *   - an empty entry in anonymous memory gets zeros (fault_anonymous.c);
 *   - an empty entry in a file's region gets the page cache's page, or a copy (fault_file.c);
 *   - a write to a read-only entry of a private region gets its own copy of the page (here).
 *
 * A fault costs about 40 µs under PVM, as much as mapping dozens of pages, so each one deals with a
 * window of pages around its address. The windows shrink when memory is short.
 *
 * The hazard throughout is reclaim. Any allocation may empty any entry, and free its page (see
 * page.h). So code that needs a page across an allocation holds its own reference to it, and looks
 * at an entry again afterwards.
 */
#include "guest/mm/fault.h"

#include "guest/mm/pressure.h"
#include "guest/mm/window.h"
#include "guest/proc/process.h"

/* A stack grows in steps of this size, and stays this far from the mapping below it. */
#define STACK_STEP (256 * KIB)
#define STACK_GAP  MIB

/* Gives an entry a page that no one else has, with all that the region allows. */
static void make_private(struct space *space, const struct region *region, u64 *slot, uaddr address)
{
    void *page = entry_page(*slot);
    if (!entry_is_file(*slot) && page_references(page) == 1) {
        paging_set(space, slot, address, entry_make(page, region->protection));
        return;
    }

    /* Emptying the entry makes its reference ours, out of reclaim's reach. */
    paging_set(space, slot, address, 0);
    void *copy = page_copy(page);
    paging_set(space, slot, address, entry_make(copy, region->protection));
    page_put(page);
}

static void copy_on_write(struct space *space, const struct region *region, uaddr address)
{
    size_t pages = free_share_below(4) || space_is_sparse(space) ? 1 : COPY_WINDOW;
    pressure_note_mapped_ahead(pages - 1);
    struct range range = window(region, address, pages);

    u64 *slot = paging_entry(space, range.start);
    for (uaddr at = range.start; at < range.end; at += PAGE_SIZE, slot++)
        if (*slot && !entry_is_writable(*slot))
            make_private(space, region, slot, at);
}

void space_unshare_page(struct space *space, uaddr address)
{
    address = align_down(address, PAGE_SIZE);

    /* The table is made first, because making it could reclaim the page. */
    u64 *slot = paging_entry(space, address);
    if (space_fault(space, address, ACCESS_READ) == FAULT_NONE)
        make_private(space, space_region(space, address), slot, address);
}

static void drop_if_read_only(struct space *space, u64 *slot, uaddr address, void *context)
{
    if (!entry_is_writable(*slot))
        paging_drop(space, slot, address, context);
}

/* A file must hear which pages are to be written, so a shared window is mapped afresh for that. */
static void prepare_shared_write(struct space *space, const struct region *region, uaddr address)
{
    struct range range = window(region, address, COPY_WINDOW);
    paging_visit(space, range.start, range.end, drop_if_read_only, NULL);
}

/* Extends the stack down to an unmapped address, if it may reach there. */
static struct region *grow_stack(struct space *space, uaddr address)
{
    struct region *stack = space_region_from(space, address);
    if (!stack || !(stack->flags & REGION_STACK))
        return NULL;

    const struct region *below = region_previous(stack);
    u64 limit = MIN(current->process->limits[RLIMIT_STACK].rlim_cur, VDSO_ADDRESS);
    uaddr floor = align_up(VDSO_ADDRESS - limit, PAGE_SIZE);
    floor = MAX(floor, (below ? below->end : 0) + STACK_GAP);
    if (address < floor)
        return NULL;

    space_extend_down(space, stack, MAX(floor, align_down(address, STACK_STEP)));
    return stack;
}

static bool allows(const struct region *region, enum access access)
{
    /* A page that can be written or executed can also be read. */
    if (access == ACCESS_READ)
        return region->protection != PROT_NONE;
    return region->protection & access;
}

static enum fault resolve(struct space *space, uaddr address, enum access access)
{
    address = align_down(address, PAGE_SIZE);
    const struct region *region = space_region(space, address);
    if (!region)
        region = grow_stack(space, address);
    if (!region)
        return FAULT_UNMAPPED;
    if (!allows(region, access))
        return FAULT_FORBIDDEN;

    bool write = access == ACCESS_WRITE;
    if (write && region->flags & REGION_SHARED)
        prepare_shared_write(space, region, address);

    /* Copying its neighbours may have this page reclaimed, so the entry is looked up again. */
    u64 entry = paging_lookup(space, address);
    if (entry && write && !entry_is_writable(entry)) {
        copy_on_write(space, region, address);
        entry = paging_lookup(space, address);
    }
    if (entry)
        return FAULT_NONE;

    if (region->file)
        fault_in_file(space, region, address, write);
    else
        fault_in_anonymous(space, region, address, write);
    return paging_lookup(space, address) ? FAULT_NONE : FAULT_NO_DATA;
}

static bool any_page(u64 entry)
{
    (void)entry;
    return true;
}

void space_condemn(struct space *space)
{
    space->condemned = true;
    paging_release(space, USER_BOTTOM, USER_TOP, any_page);
}

enum fault space_fault(struct space *space, uaddr address, enum access access)
{
    if (space->condemned)
        return FAULT_NO_DATA;

    enum fault result = resolve(space, address, access);

    /* It may have been condemned half way, and then have been given zeros for what it had lost. */
    if (space->condemned) {
        space_condemn(space);
        return FAULT_NO_DATA;
    }
    return result;
}

void space_populate(struct space *space, uaddr start, uaddr end)
{
    const struct region *region = space_region(space, start);
    if (region->protection == PROT_NONE)
        return;

    while (start < end && !space->condemned) {
        struct range range = {start, MIN(end, window(region, start, FILE_WINDOW).end)};
        if (region->file)
            populate_from_file(space, region, range);
        else
            populate_anonymous(space, region, range);
        start = range.end;
    }
}
