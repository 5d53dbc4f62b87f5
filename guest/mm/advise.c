/* System calls that change, or ask about, mappings that exist. */
#include "guest/kernel/syscall.h"
#include "guest/mm/fault.h"
#include "guest/mm/paging.h"
#include "guest/mm/user.h"
#include "guest/proc/process.h"

/* A range of the current address space that regions cover with no gap. */
struct span {
    struct space *space;
    uaddr start, end;
    struct region *first;
};

#define span_for_each(region, span)                                                                \
    for (struct region * (region) = (span)->first; (region) && (region)->start < (span)->end;      \
         (region) = region_next(region))

static int span_find(struct span *span, uaddr address, size_t length)
{
    struct space *space = current->process->space;
    if (address % PAGE_SIZE)
        return -EINVAL;
    if (address > USER_TOP || length > USER_TOP - address)
        return -ENOMEM;

    *span = (struct span){
        .space = space, .start = address, .end = address + align_up(length, PAGE_SIZE)};
    if (length)
        span->first = space_region_from(space, address);

    uaddr covered = address;
    span_for_each (region, span) {
        if (region->start > covered)
            break;
        covered = region->end;
    }
    return covered < span->end ? -ENOMEM : 0;
}

/* The same, with the regions cut to fit. The caller ends with space_merge. */
static int span_isolate(struct span *span, uaddr address, size_t length)
{
    int error = span_find(span, address, length);
    if (error)
        return error;

    error = space_split(span->space, span->start, span->end);
    if (error)
        return error;
    return span_find(span, address, length);
}

static void protect_entry(struct space *space, u64 *slot, uaddr address, void *context)
{
    const unsigned *protection = context;
    void *page = entry_page(*slot);
    u64 entry = entry_make(page, *protection);
    if (entry_is_file(*slot))
        entry = entry_of_file(entry);

    /* A write to a page that others can see must still fault, to copy it or to tell its file. */
    bool is_exclusive = !entry_is_file(*slot) && page_references(page) == 1;
    if (!is_exclusive && !entry_is_writable(*slot))
        entry = entry_without_write(entry);
    paging_set(space, slot, address, entry);
}

static int protect_span(const struct span *span, unsigned protection)
{
    span_for_each (region, span) {
        if (protection & PROT_WRITE && region->flags & REGION_NEVER_WRITABLE)
            return -EACCES;
        if (region->protection == protection)
            continue;

        region->protection = protection;
        paging_visit(span->space, region->start, region->end, protect_entry, &protection);
    }
    return 0;
}

SYSCALL(mprotect, uaddr address, size_t length, unsigned protection)
{
    if (protection & PROT_GROWSDOWN) {
        const struct region *stack = space_region(current->process->space, address);
        if (!stack || !(stack->flags & REGION_STACK))
            return -EINVAL;
        protection &= ~(unsigned)PROT_GROWSDOWN;
        length += address - stack->start;
        address = stack->start;
    }
    if (protection & ~(unsigned)(PROT_READ | PROT_WRITE | PROT_EXEC))
        return -EINVAL;

    struct span span;
    int error = span_isolate(&span, address, length);
    if (error)
        return error;

    error = protect_span(&span, protection);
    space_merge(span.space, span.start, span.end);
    return error;
}

static bool span_has_file(const struct span *span)
{
    span_for_each (region, span)
        if (region->file)
            return true;
    return false;
}

static int change_flags(uaddr address, size_t length, unsigned set, unsigned clear)
{
    struct span span;
    int error = span_isolate(&span, address, length);
    if (error)
        return error;

    span_for_each (region, &span)
        region->flags = (region->flags | set) & ~clear;
    space_merge(span.space, span.start, span.end);
    return 0;
}

static int touch(const struct span *span, bool write)
{
    for (uaddr at = span->start; at < span->end; at += PAGE_SIZE)
        if (!space_locate(span->space, at, write))
            return -EFAULT;
    return 0;
}

SYSCALL(madvise, uaddr address, size_t length, int advice)
{
    struct span span;
    int error = span_find(&span, address, length);
    if (error)
        return error;
    switch (advice) {
    case MADV_FREE:
        if (span_has_file(&span))
            return -EINVAL;
        /* fall through */
    case MADV_DONTNEED:
        paging_clear(span.space, span.start, span.end);
        return 0;
    case MADV_DONTFORK:
        return change_flags(address, length, REGION_DONT_FORK, 0);
    case MADV_DOFORK:
        return change_flags(address, length, 0, REGION_DONT_FORK);
    case MADV_WIPEONFORK:
        if (span_has_file(&span))
            return -EINVAL;
        return change_flags(address, length, REGION_WIPE_ON_FORK, 0);
    case MADV_KEEPONFORK:
        return change_flags(address, length, 0, REGION_WIPE_ON_FORK);
    case MADV_POPULATE_READ:
    case MADV_POPULATE_WRITE:
        return touch(&span, advice == MADV_POPULATE_WRITE);
    /* Hints, which a kernel is free to pass over. */
    case MADV_NORMAL:
    case MADV_RANDOM:
    case MADV_SEQUENTIAL:
    case MADV_WILLNEED:
    case MADV_HUGEPAGE:
    case MADV_NOHUGEPAGE:
    case MADV_DONTDUMP:
    case MADV_DODUMP:
    case MADV_COLD:
    case MADV_PAGEOUT:
        return 0;
    default:
        return -EINVAL;
    }
}

/* A shared mapping is the file's own pages, so there is never anything to write back. */
SYSCALL(msync, uaddr address, size_t length, unsigned flags)
{
    struct span span;
    if (flags & ~(unsigned)(MS_ASYNC | MS_SYNC | MS_INVALIDATE) ||
        (flags & MS_ASYNC && flags & MS_SYNC))
        return -EINVAL;
    return span_find(&span, address, length);
}

SYSCALL(mincore, uaddr address, size_t length, uaddr vector)
{
    struct span span;
    int error = span_find(&span, address, length);
    for (uaddr at = address; !error && at < span.end; at += PAGE_SIZE) {
        u8 resident = paging_lookup(span.space, at) != 0;
        error = copy_to_user(vector++, &resident, 1);
    }
    return error;
}

/* There is no swap, so a private page that is in memory is as good as locked. */
SYSCALL(mlock2, uaddr address, size_t length, unsigned flags)
{
    struct span span;
    if (flags & ~(unsigned)MLOCK_ONFAULT)
        return -EINVAL;
    int error = span_find(&span, align_down(address, PAGE_SIZE), length + address % PAGE_SIZE);
    return error ?: !flags && touch(&span, false) ? -ENOMEM : 0;
}

SYSCALL(mlock, uaddr address, size_t length)
{
    return sys_mlock2(address, length, 0);
}

SYSCALL(munlock, uaddr address, size_t length)
{
    return sys_mlock2(address, length, MLOCK_ONFAULT);
}

SYSCALL(mlockall, unsigned flags)
{
    bool valid = flags & (MCL_CURRENT | MCL_FUTURE) &&
                 !(flags & ~(unsigned)(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT));
    return valid ? 0 : -EINVAL;
}

SYSCALL(munlockall, void)
{
    return 0;
}
