/* Asking about files and file systems. */
#include <asm/stat.h>
#include <asm/statfs.h>

#include "guest/abi/export.h"
#include "guest/fs/cache.h"
#include "guest/fs/fd.h"
#include "guest/fs/spill.h"
#include "guest/fs/synthetic/node.h"
#include "guest/fs/walk.h"
#include "guest/lib/string.h"
#include "guest/mm/page.h"
#include "guest/mm/user.h"
#include "guest/proc/process.h"

#define WALK_FLAGS (AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH)
#define STAT_FLAGS (WALK_FLAGS | AT_NO_AUTOMOUNT | AT_STATX_SYNC_TYPE)

/* About what an inode and its name take of the heap. */
#define BYTES_PER_FILE 512

#define ST_VALID    0x20
#define ST_RELATIME 0x1000

static struct stat describe(struct dentry *dentry)
{
    const struct inode *inode = dentry->inode;
    bool is_folder = S_ISDIR(inode->mode);
    /* Synthetic folders add to their parent's links as they appear. */
    if (is_folder && inode->node) {
        folder_complete(dentry);
        node_refresh(dentry->inode);
    }
    u64 pages = S_ISREG(inode->mode) ? cache_data_pages(inode) : 0;
    return (struct stat){
        .st_dev = device_number(0, inode->mount->device),
        .st_ino = inode->number,
        .st_nlink = inode->links,
        .st_mode = inode->mode,
        .st_uid = inode->uid,
        .st_gid = inode->gid,
        .st_rdev = inode->device,
        .st_size = (long)(is_folder && !inode->mount->kind->generated ? PAGE_SIZE : inode->size),
        .st_blksize = PAGE_SIZE,
        .st_blocks = (long)(pages * (PAGE_SIZE / SECTOR_SIZE)),
        .st_atime = (u64)inode->accessed.tv_sec,
        .st_atime_nsec = (u64)inode->accessed.tv_nsec,
        .st_mtime = (u64)inode->modified.tv_sec,
        .st_mtime_nsec = (u64)inode->modified.tv_nsec,
        .st_ctime = (u64)inode->changed.tv_sec,
        .st_ctime_nsec = (u64)inode->changed.tv_nsec,
    };
}

static int put_stat(struct dentry *dentry, uaddr buffer)
{
    struct stat status = describe(dentry);
    return copy_to_user(buffer, &status, sizeof status);
}

static int walk_for_stat(int start_fd, uaddr path, unsigned flags, struct place *place)
{
    if (flags & ~(unsigned)STAT_FLAGS)
        return -EINVAL;
    if (!path && flags & AT_EMPTY_PATH)
        return walk(start_fd, "", flags, place);
    return walk_user(start_fd, path, flags, place);
}

SYSCALL(newfstatat, int start_fd, uaddr path, uaddr buffer, unsigned flags)
{
    SCOPED_PLACE(place);
    return walk_for_stat(start_fd, path, flags, &place) ?: put_stat(place.dentry, buffer);
}

SYSCALL(stat, uaddr path, uaddr buffer)
{
    return sys_newfstatat(AT_FDCWD, path, buffer, 0);
}

SYSCALL(lstat, uaddr path, uaddr buffer)
{
    return sys_newfstatat(AT_FDCWD, path, buffer, AT_SYMLINK_NOFOLLOW);
}

SYSCALL(fstat, int fd, uaddr buffer)
{
    const struct file *file = fd_peek_any(fd);
    return file ? put_stat(file->dentry, buffer) : -EBADF;
}

static struct statx_timestamp timestamp(struct timespec time)
{
    return (struct statx_timestamp){.tv_sec = time.tv_sec, .tv_nsec = (u32)time.tv_nsec};
}

SYSCALL(statx, int start_fd, uaddr path, unsigned flags, unsigned mask, uaddr buffer)
{
    if (mask & STATX__RESERVED || (flags & AT_STATX_SYNC_TYPE) == AT_STATX_SYNC_TYPE)
        return -EINVAL;
    SCOPED_PLACE(place);
    int error = walk_for_stat(start_fd, path, flags, &place);
    if (error)
        return error;
    const struct inode *inode = place.dentry->inode;
    struct stat basic = describe(place.dentry);
    struct statx status = {
        .stx_mask = STATX_BASIC_STATS | STATX_MNT_ID,
        .stx_blksize = PAGE_SIZE,
        .stx_attributes = place.dentry->mount ? STATX_ATTR_MOUNT_ROOT : 0,
        .stx_attributes_mask = STATX_ATTR_MOUNT_ROOT,
        .stx_nlink = inode->links,
        .stx_uid = inode->uid,
        .stx_gid = inode->gid,
        .stx_mode = (u16)inode->mode,
        .stx_ino = inode->number,
        .stx_size = (u64)basic.st_size,
        .stx_blocks = (u64)basic.st_blocks,
        .stx_atime = timestamp(inode->accessed),
        .stx_ctime = timestamp(inode->changed),
        .stx_mtime = timestamp(inode->modified),
        .stx_rdev_major = device_major(inode->device),
        .stx_rdev_minor = device_minor(inode->device),
        .stx_dev_minor = inode->mount->device,
        .stx_mnt_id = inode->mount->device,
    };
    return copy_to_user(buffer, &status, sizeof status);
}

/* How many more files a mount can take. Outside a grant, only the memory for them limits that. */
static u64 free_inodes(struct mount *mount)
{
    if (mount->kind->generated)
        return 0;
    if (!mount->quota)
        return (pages_free() + cache_evictable_pages) * (PAGE_SIZE / BYTES_PER_FILE);

    u64 allowed = export_entries_allowed(mount->quota);
    return allowed - MIN(mount_entries(mount), allowed);
}

static int put_statfs(struct mount *mount, uaddr buffer)
{
    u64 total = scratch_pages_total();
    u64 available = scratch_pages_free();
    if (mount->quota) {
        total = mount->quota / PAGE_SIZE;
        available = (mount->quota - MIN(mount_bytes(mount), mount->quota)) / PAGE_SIZE;
    } else if (mount->kind->generated) {
        total = available = 0;
    }

    struct statfs status = {
        .f_type = mount->kind->magic,
        .f_bsize = PAGE_SIZE,
        .f_blocks = (long)total,
        .f_bfree = (long)available,
        .f_bavail = (long)available,
        .f_files =
            (long)((mount->quota ? mount_entries(mount) : mount->entries) + free_inodes(mount)),
        .f_ffree = (long)free_inodes(mount),
        .f_fsid = {{(int)mount->device}},
        .f_namelen = NAME_MAX,
        .f_frsize = PAGE_SIZE,
        .f_flags = ST_VALID | ST_RELATIME,
    };
    return copy_to_user(buffer, &status, sizeof status);
}

SYSCALL(statfs, uaddr path, uaddr buffer)
{
    SCOPED_PLACE(place);
    return walk_user(AT_FDCWD, path, 0, &place) ?: put_statfs(place.dentry->inode->mount, buffer);
}

SYSCALL(fstatfs, int fd, uaddr buffer)
{
    const struct file *file = fd_peek_any(fd);
    return file ? put_statfs(file->inode->mount, buffer) : -EBADF;
}

SYSCALL(faccessat2, int start_fd, uaddr path, unsigned rights, unsigned flags)
{
    if (rights & ~(MAY_READ | MAY_WRITE | MAY_EXECUTE) ||
        flags & ~(unsigned)(WALK_FLAGS | AT_EACCESS))
        return -EINVAL;
    /* Nothing sleeps below, so no other thread sees the borrowed identity. */
    struct credentials *credentials = &current->process->credentials;
    const struct credentials own = *credentials;
    if (!(flags & AT_EACCESS)) {
        credentials->user.fs = own.user.real;
        credentials->group.fs = own.group.real;
        credentials->capabilities.effective = own.user.real ? 0 : own.capabilities.permitted;
    }
    SCOPED_PLACE(place);
    int error =
        walk_user(start_fd, path, flags, &place) ?: inode_permit(place.dentry->inode, rights);
    *credentials = own;
    return error;
}

SYSCALL(faccessat, int start_fd, uaddr path, unsigned rights)
{
    return sys_faccessat2(start_fd, path, rights, 0);
}

SYSCALL(access, uaddr path, unsigned rights)
{
    return sys_faccessat2(AT_FDCWD, path, rights, 0);
}

static long put_target(const struct inode *link, uaddr buffer, long capacity)
{
    char path[PATH_MAX];
    long size = (long)link->size;
    if (!link->target) {
        struct dentry *dentry = node_follow(link);
        size = dentry ? dentry_path(dentry, path) : -ENOENT;
        dentry_put(dentry);
    }
    size = MIN(size, capacity);
    return size < 0 ? size : copy_to_user(buffer, link->target ?: path, (size_t)size) ?: size;
}

SYSCALL(readlinkat, int start_fd, uaddr path, uaddr buffer, int capacity)
{
    SCOPED_PLACE(place);
    int error = capacity <= 0 ? -EINVAL : walk_user(start_fd, path, WALK_FLAGS, &place);
    if (error)
        return error;
    if (S_ISLNK(place.dentry->inode->mode))
        return put_target(place.dentry->inode, buffer, capacity);
    char first = '\0';
    return copy_from_user(&first, path, 1) ?: first ? -EINVAL : -ENOENT;
}

SYSCALL(readlink, uaddr path, uaddr buffer, int capacity)
{
    return sys_readlinkat(AT_FDCWD, path, buffer, capacity);
}
