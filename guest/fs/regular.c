#include "guest/fs/regular.h"

#include <linux/falloc.h>
#include <linux/fs.h>

#include "guest/fs/cache.h"
#include "guest/fs/notify.h"
#include "guest/fs/open.h"
#include "guest/fs/spill.h"
#include "guest/mm/page.h"
#include "guest/proc/process.h"

#define WRITE_SEALS (F_SEAL_WRITE | F_SEAL_FUTURE_WRITE)

static u64 size_limit(void)
{
    return MIN(current->process->limits[RLIMIT_FSIZE].rlim_cur, FILE_SIZE_MAX);
}

static int refuse_size(void)
{
    if (size_limit() < FILE_SIZE_MAX)
        signal_self(SIGXFSZ);
    return -EFBIG;
}

static void mark_written(struct inode *inode)
{
    inode_mark_modified(inode);
    if (!user_may(CAP_FSETID))
        inode_drop_privileges(inode);
}

static long regular_read(struct file *file, struct iter *out, u64 *position)
{
    struct inode *inode = file->inode;
    if (inode->mount->stale)
        return -ESTALE;
    if (!out->left)
        return 0;
    if (!(file->flags & O_NOATIME))
        inode_mark_accessed(inode);
    size_t count = cache_read(inode, *position, out);
    *position += count;
    return count || *position >= inode->size ? (long)count : -EFAULT;
}

static long regular_write(struct file *file, struct iter *in, u64 *position)
{
    struct inode *inode = file->inode;
    u64 start = file->flags & O_APPEND ? inode->size : *position;
    if (inode->mount->stale)
        return -ESTALE;
    if (!in->left)
        return 0;
    if (start >= size_limit())
        return refuse_size();
    u64 end = start + MIN(in->left, size_limit() - start);
    if (inode->cache.seals & WRITE_SEALS || (inode->cache.seals & F_SEAL_GROW && end > inode->size))
        return -EPERM;
    if (end > inode->size)
        end = inode->size + mount_room(inode->mount, end - inode->size);
    if (end <= start)
        return -ENOSPC;

    in->left = end - start;
    size_t count = cache_write(inode, start, in);
    if (!count)
        return cache_may_dirty(inode, start / PAGE_SIZE) ? -EFAULT : -ENOSPC;
    mark_written(inode);
    *position = start + count;
    return (long)count;
}

static long regular_seek(struct file *file, i64 offset, int whence)
{
    struct inode *inode = file->inode;
    if (whence != SEEK_DATA && whence != SEEK_HOLE)
        return file_seek_within(file, offset, whence, inode->size);
    if ((u64)offset >= inode->size)
        return -ENXIO;
    u64 found = (whence == SEEK_DATA ? cache_next_data : cache_next_hole)(inode, (u64)offset);
    if (whence == SEEK_DATA && found == inode->size)
        return -ENXIO;
    file->position = found;
    return (long)found;
}

static int regular_mmap(struct file *file, bool shared_write)
{
    return shared_write && file->inode->cache.seals & WRITE_SEALS ? -EPERM : 0;
}

static size_t regular_map_pages(struct file *file, u64 first, size_t count, void **pages,
                                bool write)
{
    struct inode *inode = file->inode;
    u64 end = pages_in(inode->size);
    count = first < end ? MIN(count, end - first) : 0;
    for (size_t i = 0; i < count; i++) {
        if (inode->mount->stale && !cache_holds(inode, first + i))
            return i;
        /* Shared memory that runs out is a matter for the memory limit, and not a full disk. */
        bool has_name = inode->mount != &nameless_mount;
        if (write && has_name && !cache_may_dirty(inode, first + i))
            return i;

        pages[i] = cache_page(inode, first + i, count - i);
        if (write)
            cache_dirty(inode, first + i);
    }
    if (write && count)
        inode_mark_modified(inode);
    reclaim_postpone(inode);
    return count;
}

const struct file_ops regular_ops = {
    .read = regular_read,
    .write = regular_write,
    .seek = regular_seek,
    .mmap = regular_mmap,
    .map_pages = regular_map_pages,
};

static int check_growth(struct inode *inode, u64 size)
{
    if (size <= inode->size)
        return 0;
    if (size > size_limit())
        return refuse_size();
    if (inode->cache.seals & F_SEAL_GROW)
        return -EPERM;
    return mount_room(inode->mount, size - inode->size) < size - inode->size ? -ENOSPC : 0;
}

int regular_truncate(struct dentry *dentry, u64 size)
{
    struct inode *inode = dentry->inode;
    if (inode->mount->stale)
        return -ESTALE;
    if (size < inode->size && inode->cache.seals & F_SEAL_SHRINK)
        return -EPERM;
    int error = check_growth(inode, size);
    if (error)
        return error;
    cache_truncate(inode, size);
    mark_written(inode);
    notify(dentry, IN_MODIFY);
    return 0;
}

/* Under a quota a file's size is its reservation. Elsewhere the pages themselves are. */
static int reserve(struct inode *inode, u64 start, u64 end)
{
    if (inode->mount->quota)
        return 0;
    u64 first = start / PAGE_SIZE;
    u64 wanted = pages_in(end) - first;
    u64 new_pages = wanted - MIN(wanted, inode->cache.written_pages); /* at least */
    if (!spill_has_room(inode, new_pages))
        return -ENOSPC;

    for (u64 number = first; number < pages_in(end); number++) {
        if (!cache_may_dirty(inode, number))
            return -ENOSPC;
        void *page = cache_page(inode, number, pages_in(end) - number);
        cache_dirty(inode, number);
        page_put(page);
    }
    return 0;
}

int regular_allocate(struct dentry *dentry, unsigned mode, u64 start, u64 end)
{
    struct inode *inode = dentry->inode;
    if (inode->mount->stale)
        return -ESTALE;
    if (mode == (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE)) {
        if (inode->cache.seals & WRITE_SEALS)
            return -EPERM;
        cache_punch(inode, start, end);
    } else if (mode & ~(unsigned)FALLOC_FL_KEEP_SIZE) {
        return -EOPNOTSUPP;
    } else {
        int error = check_growth(inode, end) ?: reserve(inode, start, end);
        if (error)
            return error;
        if (!mode && end > inode->size)
            inode_set_size(inode, end);
    }
    mark_written(inode);
    notify(dentry, IN_MODIFY);
    return 0;
}

void regular_append(struct inode *inode, const void *bytes, size_t size)
{
    struct iter in = iter_of_kernel("\n", inode->size != 0);
    cache_write(inode, inode->size, &in);
    in = iter_of_kernel((void *)bytes, size);
    cache_write(inode, inode->size, &in);
}
