/* Reading, writing and sizing through a descriptor. */
#include <linux/fadvise.h>
#include <linux/fs.h>

#include "guest/fs/cache.h"
#include "guest/fs/fd.h"
#include "guest/fs/open.h"
#include "guest/fs/regular.h"
#include "guest/fs/walk.h"
#include "guest/mm/page.h"

/* In place of an offset: the file's own position. */
#define OWN_POSITION (-1)

enum direction {
    READING,
    WRITING,
};

static long move(struct file *file, struct iter *iter, i64 offset, enum direction direction)
{
    u64 position = (u64)offset;
    return (direction == WRITING ? file_write : file_read)(
        file, iter, offset == OWN_POSITION ? NULL : &position);
}

static long move_buffer(int fd, uaddr buffer, size_t size, i64 offset, enum direction direction)
{
    SCOPED_FILE(file, fd);
    if (!file)
        return -EBADF;
    if (size > INT64_MAX)
        return -EINVAL;
    struct iter iter = iter_of_user(buffer, size);
    return move(file, &iter, offset, direction);
}

static long move_vector(int fd, uaddr vector, size_t count, i64 offset, unsigned flags,
                        enum direction direction)
{
    SCOPED_FILE(file, fd);
    if (!file)
        return -EBADF;
    struct iter iter;
    int error = offset < OWN_POSITION ? -EINVAL : iter_of_vector(&iter, vector, count);
    if (error)
        return error;
    /* Only streams ever wait, and they cannot be told not to for a single call. */
    if (flags & ~(unsigned)RWF_SUPPORTED || (flags & RWF_NOWAIT && !file->ops->seek))
        return -EOPNOTSUPP;
    if (flags & RWF_APPEND && direction == WRITING && S_ISREG(file->inode->mode)) {
        if (offset == OWN_POSITION)
            file->position = file->inode->size;
        else
            offset = (i64)file->inode->size;
    }
    return move(file, &iter, offset, direction);
}

SYSCALL(read, int fd, uaddr buffer, size_t size)
{
    return move_buffer(fd, buffer, size, OWN_POSITION, READING);
}

SYSCALL(write, int fd, uaddr buffer, size_t size)
{
    return move_buffer(fd, buffer, size, OWN_POSITION, WRITING);
}

SYSCALL(pread64, int fd, uaddr buffer, size_t size, i64 offset)
{
    return offset < 0 ? -EINVAL : move_buffer(fd, buffer, size, offset, READING);
}

SYSCALL(pwrite64, int fd, uaddr buffer, size_t size, i64 offset)
{
    return offset < 0 ? -EINVAL : move_buffer(fd, buffer, size, offset, WRITING);
}

SYSCALL(readv, int fd, uaddr vector, size_t count)
{
    return move_vector(fd, vector, count, OWN_POSITION, 0, READING);
}

SYSCALL(writev, int fd, uaddr vector, size_t count)
{
    return move_vector(fd, vector, count, OWN_POSITION, 0, WRITING);
}

SYSCALL(preadv, int fd, uaddr vector, size_t count, i64 offset)
{
    return offset < 0 ? -EINVAL : move_vector(fd, vector, count, offset, 0, READING);
}

SYSCALL(pwritev, int fd, uaddr vector, size_t count, i64 offset)
{
    return offset < 0 ? -EINVAL : move_vector(fd, vector, count, offset, 0, WRITING);
}

SYSCALL(preadv2, int fd, uaddr vector, size_t count, i64 offset, i64 high_half, unsigned flags)
{
    (void)high_half;
    return move_vector(fd, vector, count, offset, flags, READING);
}

SYSCALL(pwritev2, int fd, uaddr vector, size_t count, i64 offset, i64 high_half, unsigned flags)
{
    (void)high_half;
    return move_vector(fd, vector, count, offset, flags, WRITING);
}

SYSCALL(lseek, int fd, i64 offset, int whence)
{
    struct file *file = fd_peek(fd);
    if (!file)
        return -EBADF;
    if ((unsigned)whence > SEEK_MAX)
        return -EINVAL;
    return file->ops->seek ? file->ops->seek(file, offset, whence) : -ESPIPE;
}

SYSCALL(truncate, uaddr path, i64 size)
{
    SCOPED_PLACE(place);
    int error = size < 0 ? -EINVAL : walk_user(AT_FDCWD, path, 0, &place);
    if (error)
        return error;
    const struct inode *inode = place.dentry->inode;
    if (!S_ISREG(inode->mode) || inode->mount->kind->generated)
        return S_ISDIR(inode->mode) ? -EISDIR : -EINVAL;
    if (inode_permit(inode, MAY_WRITE))
        return -EACCES;
    return inode_check_not_running(inode) ?: regular_truncate(place.dentry, (u64)size);
}

SYSCALL(ftruncate, int fd, i64 size)
{
    const struct file *file = fd_peek(fd);
    if (size >= 0 && !file)
        return -EBADF;
    if (size < 0 || !file->ops->map_pages || !file_is_writable(file))
        return -EINVAL;
    return regular_truncate(file->dentry, (u64)size);
}

SYSCALL(fallocate, int fd, unsigned mode, i64 offset, i64 size)
{
    const struct file *file = fd_peek(fd);
    if (!file)
        return -EBADF;
    if (offset < 0 || size <= 0)
        return -EINVAL;
    if (!file_is_writable(file))
        return -EBADF;
    if (file->ops != &regular_ops)
        return S_ISFIFO(file->inode->mode) ? -ESPIPE : -ENODEV;
    u64 end = (u64)offset + (u64)size;
    return end > FILE_SIZE_MAX ? -EFBIG : regular_allocate(file->dentry, mode, (u64)offset, end);
}

/* Only a raw disk has anything to wait for: the other files last no longer than the task. */
SYSCALL(fsync, int fd)
{
    const struct file *file = fd_peek(fd);
    if (!file)
        return -EBADF;
    if (S_ISBLK(file->inode->mode))
        return block_device_flush(file);
    return file->ops == &regular_ops || file->ops == &folder_ops ? 0 : -EINVAL;
}

SYSCALL(fdatasync, int fd)
{
    return sys_fsync(fd);
}

SYSCALL(sync_file_range, int fd, i64 offset, i64 size, unsigned flags)
{
    unsigned known = SYNC_FILE_RANGE_WRITE_AND_WAIT;
    if (fd_peek(fd) && (offset < 0 || size < 0 || flags & ~known))
        return -EINVAL;
    long result = sys_fsync(fd);
    return result == -EINVAL ? -ESPIPE : result;
}

SYSCALL(sync, void)
{
    block_devices_flush();
    return 0;
}

SYSCALL(syncfs, int fd)
{
    return fd_peek(fd) ? sys_sync() : -EBADF;
}

/* Advice may be ignored, and read-ahead already follows what the program does. */
SYSCALL(fadvise64, int fd, i64 offset, i64 size, unsigned advice)
{
    (void)offset;
    const struct file *file = fd_peek(fd);
    if (!file)
        return -EBADF;
    if (S_ISFIFO(file->inode->mode))
        return -ESPIPE;
    return size < 0 || advice > POSIX_FADV_NOREUSE ? -EINVAL : 0;
}

SYSCALL(readahead, int fd, u64 offset, size_t size)
{
    const struct file *file = fd_peek(fd);
    if (!file || !file_is_readable(file))
        return -EBADF;
    if (file->ops != &regular_ops)
        return -EINVAL;
    if (offset < file->inode->lower_size && !file->inode->mount->stale)
        page_put(cache_page(file->inode, offset / PAGE_SIZE, size / PAGE_SIZE + 1));
    return 0;
}
