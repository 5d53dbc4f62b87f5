/* System calls that make, move and remove mappings. */
#include "guest/fs/file.h"
#include "guest/kernel/syscall.h"
#include "guest/mm/fault.h"
#include "guest/mm/object.h"
#include "guest/mm/paging.h"
#include "guest/proc/process.h"

#define PROT_ANY (PROT_READ | PROT_WRITE | PROT_EXEC)

/* Small writable mappings are nearly always used at once, so they are filled with no fault. */
#define PREFILL_MAX      (64 * KIB)
#define HEAP_PREFILL_MAX (256 * KIB)

/*
 * Like a container's, the memory limit counts pages in use and not reservations. Only a request
 * that no machine would back is refused, so that an absurd malloc fails instead of ending the task.
 */
#define OVERCOMMIT_MAX (64 * GIB)

static bool may_grow_by(const struct space *space, size_t size, bool committed)
{
    return space->mapped_bytes + size <= current->process->limits[RLIMIT_AS].rlim_cur &&
           (!committed || size <= pages_total() * PAGE_SIZE + OVERCOMMIT_MAX);
}

static long choose_address(const struct space *space, uaddr hint, size_t size, unsigned flags)
{
    if (flags & (MAP_FIXED | MAP_FIXED_NOREPLACE)) {
        if (hint % PAGE_SIZE)
            return -EINVAL;
        if (hint > USER_TOP - size)
            return -ENOMEM;
        if (hint < USER_BOTTOM)
            return -EPERM;
        bool taken = flags & MAP_FIXED_NOREPLACE && !space_is_free(space, hint, hint + size);
        return taken ? -EEXIST : (long)hint;
    }
    hint = align_down(hint, PAGE_SIZE);
    if (space_is_free(space, hint, hint + size))
        return (long)hint;
    uaddr top = flags & MAP_32BIT ? 2 * GIB : space->layout.mmap_top;
    return (long)space_find_room(space, size, top) ?: -ENOMEM;
}

/* Sets region->file, with a reference, unless the mapping turns out to be anonymous. */
static int attach_file(struct region *region, int fd)
{
    struct file *file = fd_get(fd);
    if (!file)
        return -EBADF;
    bool shared = region->flags & REGION_SHARED;
    int result;
    if (!file_is_readable(file) ||
        (shared && region->protection & PROT_WRITE && !file_is_writable(file)))
        result = -EACCES;
    else
        result = file->ops->mmap ? file->ops->mmap(file, shared && region->protection & PROT_WRITE)
                                 : -ENODEV;
    if (result) {
        file_put(file);
        return result == MMAP_AS_ANONYMOUS ? 0 : result;
    }
    if (shared && (!file_is_writable(file) || file->ops->mmap(file, true)))
        region->flags |= REGION_NEVER_WRITABLE;
    region->file = file;
    return 0;
}

SYSCALL(mmap, uaddr hint, size_t length, unsigned protection, unsigned flags, int fd, u64 offset)
{
    struct space *space = current->process->space;
    unsigned type = flags & MAP_TYPE;
    if (!length || offset % PAGE_SIZE || type < MAP_SHARED || type > MAP_SHARED_VALIDATE)
        return -EINVAL;
    size_t size = align_up(length, PAGE_SIZE);
    bool committed = flags & MAP_ANONYMOUS && protection & PROT_WRITE && !(flags & MAP_NORESERVE);
    if (length > USER_TOP || flags & MAP_HUGETLB ||
        !may_grow_by(space, flags & MAP_FIXED ? 0 : size, committed))
        return -ENOMEM;
    if (!(flags & MAP_ANONYMOUS) && offset > INT64_MAX - size)
        return -EOVERFLOW;
    long address = choose_address(space, hint, size, flags);
    if (address < 0)
        return address;

    struct region region = {
        .start = (uaddr)address,
        .end = (uaddr)address + size,
        .protection = protection & PROT_ANY,
        .flags = type == MAP_PRIVATE ? 0 : REGION_SHARED,
    };
    int error = flags & MAP_ANONYMOUS ? 0 : attach_file(&region, fd);
    if (error)
        return error;
    if (region.file)
        region.offset = offset;
    else if (region.flags & REGION_SHARED)
        region.file = file_create_memory("dev/zero", size);

    error = space_map(space, &region);
    if (region.file)
        file_put(region.file);
    if (error)
        return error;
    bool is_data = type == MAP_PRIVATE && protection & PROT_WRITE;
    /* This is the last that a dynamic linker maps of a library's file. */
    if (is_data && region.file && flags & MAP_FIXED)
        object_prepare(space, region.start, OBJECT_LIBRARY);
    if ((is_data && size <= PREFILL_MAX && pages_are_plentiful()) ||
        flags & (MAP_POPULATE | MAP_LOCKED))
        space_populate(space, region.start, region.end);
    return address;
}

SYSCALL(munmap, uaddr address, size_t length)
{
    if (address % PAGE_SIZE || !length || address > USER_TOP || length > USER_TOP - address)
        return -EINVAL;
    return space_unmap(current->process->space, address, address + align_up(length, PAGE_SIZE));
}

SYSCALL(brk, uaddr end)
{
    struct space *space = current->process->space;
    struct layout *layout = &space->layout;
    if (end < layout->heap_start || end >= USER_TOP)
        return (long)layout->heap_end;
    struct region added = {.start = align_up(layout->heap_end, PAGE_SIZE),
                           .end = align_up(end, PAGE_SIZE),
                           .protection = PROT_READ | PROT_WRITE};
    if (added.end > added.start) {
        if (!space_is_free(space, added.start, added.end + PAGE_SIZE) ||
            end - layout->heap_start > current->process->limits[RLIMIT_DATA].rlim_cur ||
            !may_grow_by(space, added.end - added.start, true) || space_map(space, &added))
            return (long)layout->heap_end;
        if (pages_are_plentiful())
            space_populate(space, added.start, MIN(added.end, added.start + HEAP_PREFILL_MAX));
    } else if (added.end < added.start && space_unmap(space, added.end, added.start)) {
        return (long)layout->heap_end;
    }
    layout->heap_end = end;
    return (long)end;
}

static void move_entry(struct space *space, u64 *slot, uaddr address, void *distance)
{
    uaddr target = address + *(u64 *)distance;
    u64 *target_slot = paging_entry(space, target);
    u64 entry = *slot;
    paging_set(space, slot, address, 0);
    paging_set(space, target_slot, target, entry);
}

/* `old` is the part of a region to move. With no length it is a shared one to map a second time. */
static long move_mapping(struct space *space, struct region old, uaddr target, size_t new_size,
                         bool keep_old)
{
    struct region moved = old;
    moved.start = target;
    moved.end = target + new_size;
    int error = space_map(space, &moved);
    if (error)
        return error;
    u64 distance = target - old.start;
    paging_visit(space, old.start, MIN(old.end, old.start + new_size), move_entry, &distance);
    if (!keep_old && old.end > old.start)
        error = space_unmap(space, old.start, old.end);
    return error ?: (long)target;
}

SYSCALL(mremap, uaddr address, size_t old_length, size_t new_length, unsigned flags, uaddr target)
{
    struct space *space = current->process->space;
    size_t old_size = align_up(old_length, PAGE_SIZE), new_size = align_up(new_length, PAGE_SIZE);
    bool must_move = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP);
    if (flags & ~(unsigned)(MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP) ||
        (must_move && !(flags & MREMAP_MAYMOVE)) || address % PAGE_SIZE || !new_size ||
        (flags & MREMAP_DONTUNMAP && old_size != new_size) || old_size > USER_TOP)
        return -EINVAL;
    const struct region *region = space_region(space, address);
    if (!region)
        return -EFAULT;
    if (!must_move && new_size <= old_size) {
        int error =
            new_size < old_size ? (int)sys_munmap(address + new_size, old_size - new_size) : 0;
        return error ?: (long)address;
    }
    if (old_size > region->end - address)
        return -EFAULT;
    if (!old_size && !(region->flags & REGION_SHARED))
        return -EINVAL;
    if (new_size > USER_TOP ||
        (new_size > old_size && !may_grow_by(space, new_size - old_size, !region->file)))
        return -ENOMEM;

    struct region old = *region;
    old.offset += address - old.start;
    old.start = address;
    old.end = address + old_size;
    if (!must_move && space_is_free(space, old.end, address + new_size)) {
        old.start = old.end;
        old.end = address + new_size;
        old.offset += old_size;
        return space_map(space, &old) ?: (long)address;
    }
    if (!(flags & MREMAP_MAYMOVE))
        return -ENOMEM;
    if (flags & MREMAP_FIXED && target < old.end && address < target + new_size)
        return -EINVAL;
    long chosen = flags & MREMAP_FIXED ? choose_address(space, target, new_size, MAP_FIXED)
                                       : choose_address(space, 0, new_size, 0);
    if (chosen < 0)
        return chosen;
    return move_mapping(space, old, (uaddr)chosen, new_size, flags & MREMAP_DONTUNMAP);
}
