/* Nameless files, and their seals. */
#include <linux/memfd.h>

#include "guest/fs/regular.h"
#include "guest/kernel/syscall.h"
#include "guest/mm/space.h"
#include "guest/mm/user.h"

#define PREFIX "memfd:"
#define ALL_SEALS                                                                                  \
    ((unsigned)(F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE | F_SEAL_FUTURE_WRITE))

SYSCALL(memfd_create, uaddr given, unsigned flags)
{
    if (flags & ~(MFD_CLOEXEC | MFD_ALLOW_SEALING))
        return -EINVAL;
    char name[NAME_MAX + 1] = PREFIX;
    size_t used = sizeof PREFIX - 1;
    long size = copy_string_from_user(name + used, given, sizeof name - used);
    if (size < 0)
        return size == -EFAULT ? -EFAULT : -EINVAL;
    struct file *file = file_create_memory(name, 0);
    if (flags & MFD_ALLOW_SEALING)
        file->inode->cache.seals = 0;
    return fd_install(file, flags & MFD_CLOEXEC);
}

static int secret_mmap(struct file *file, bool shared_write)
{
    return regular_ops.mmap(file, shared_write);
}

static size_t secret_map_pages(struct file *file, u64 first, size_t count, void **pages, bool write)
{
    return regular_ops.map_pages(file, first, count, pages, write);
}

/* It can only be mapped, and a debugger is not shown its pages. */
static const struct file_ops secret_ops = {
    .mmap = secret_mmap, .map_pages = secret_map_pages, .is_secret = true};

SYSCALL(memfd_secret, unsigned flags)
{
    if (flags & ~(unsigned)O_CLOEXEC)
        return -EINVAL;

    struct file *file = file_create_memory("secretmem", 0);
    file->ops = &secret_ops;
    file->inode->mode = S_IFREG; /* so that it cannot be opened again through /proc */
    return fd_install(file, flags & O_CLOEXEC);
}

long seals_control(struct file *file, int command, unsigned seals)
{
    struct inode *inode = file->inode;
    if (file->ops != &regular_ops)
        return -EINVAL;
    if (command == F_GET_SEALS)
        return inode->cache.seals;
    if (seals & ~ALL_SEALS)
        return -EINVAL;
    if (!file_is_writable(file) || inode->cache.seals & F_SEAL_SEAL)
        return -EPERM;
    if (seals & F_SEAL_WRITE && spaces_can_write_inode(inode))
        return -EBUSY;
    inode->cache.seals |= (u16)seals;
    return 0;
}
