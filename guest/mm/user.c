#include "guest/mm/user.h"

#include "guest/fs/file.h"
#include "guest/lib/string.h"
#include "guest/mm/fault.h"
#include "guest/mm/paging.h"
#include "guest/proc/process.h"

void *space_locate(struct space *space, uaddr address, bool write)
{
    if (address >= USER_TOP)
        return NULL;

    u64 entry = paging_lookup(space, address);
    bool is_ready = entry_is_present(entry) && (!write || entry_is_writable(entry));
    if (!is_ready) {
        if (space_fault(space, address, write ? ACCESS_WRITE : ACCESS_READ) != FAULT_NONE)
            return NULL;
        entry = paging_lookup(space, address);
    }
    return (char *)entry_page(entry) + address % PAGE_SIZE;
}

static size_t within_page(uaddr address, size_t size)
{
    return MIN(size, PAGE_SIZE - address % PAGE_SIZE);
}

size_t space_copy(struct space *space, uaddr address, void *bytes, size_t size, bool to_space)
{
    size_t done = 0;
    for (char *user; done < size && (user = space_locate(space, address + done, to_space));) {
        size_t piece = within_page(address + done, size - done);
        if (to_space)
            memcpy(user, (char *)bytes + done, piece);
        else
            memcpy((char *)bytes + done, user, piece);
        done += piece;
    }
    return done;
}

static bool is_secret(const struct space *space, uaddr address)
{
    const struct region *region = space_region(space, address);
    return region && region->file && region->file->ops->is_secret;
}

bool space_hides(const struct space *space, uaddr address, size_t size)
{
    return is_secret(space, address) || is_secret(space, address + size - 1);
}

/* Where to write a byte that the application may only read: in the space's own copy of its page. */
static void *locate_for_debugger(struct space *space, uaddr address)
{
    const struct region *region = space_region(space, address);
    if (!region || region->flags & REGION_SHARED || !space_locate(space, address, false))
        return NULL;

    space_unshare_page(space, address);
    return space_locate(space, address, false);
}

size_t space_force_copy(struct space *space, uaddr address, void *bytes, size_t size, bool to_space)
{
    if (space_hides(space, address, size))
        return 0;
    if (!to_space)
        return space_copy(space, address, bytes, size, false);

    size_t done = 0;
    while (done < size) {
        void *user = space_locate(space, address + done, true);
        if (!user)
            user = locate_for_debugger(space, address + done);
        if (!user)
            break;

        size_t piece = within_page(address + done, size - done);
        memcpy(user, (char *)bytes + done, piece);
        done += piece;
    }
    return done;
}

int copy_from_user(void *to, uaddr from, size_t size)
{
    return space_copy(current->process->space, from, to, size, false) == size ? 0 : -EFAULT;
}

int copy_to_user(uaddr to, const void *from, size_t size)
{
    return space_copy(current->process->space, to, (void *)from, size, true) == size ? 0 : -EFAULT;
}

long copy_string_from_user(char *to, uaddr from, size_t capacity)
{
    for (size_t done = 0; done < capacity;) {
        const char *user = space_locate(current->process->space, from + done, false);
        if (!user)
            return -EFAULT;
        for (size_t end = done + within_page(from + done, capacity - done); done < end; done++) {
            to[done] = *user++;
            if (!to[done])
                return (long)done;
        }
    }
    return -ENAMETOOLONG;
}
