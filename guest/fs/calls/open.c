/* Opening files by name. */
#include "guest/fs/open.h"

#include "guest/fs/context.h"
#include "guest/fs/entry.h"
#include "guest/fs/fd.h"
#include "guest/fs/fs.h"
#include "guest/fs/notify.h"
#include "guest/fs/regular.h"
#include "guest/fs/synthetic/node.h"
#include "guest/mm/user.h"
#include "guest/proc/process.h"

#define PATH_FLAGS (O_PATH | O_DIRECTORY | O_NOFOLLOW)
/* Those that an open file remembers. */
#define KEPT_FLAGS                                                                                 \
    (O_ACCMODE | O_APPEND | O_NONBLOCK | O_SYNC | O_DIRECT | O_LARGEFILE | O_NOATIME | O_TMPFILE | \
     PATH_FLAGS)

static const struct file_ops no_ops;

int inode_check_not_running(const struct inode *inode)
{
    if (!(inode->mode & MODE_EXECUTE))
        return 0;
    list_for_each (process, &processes, struct process, link)
        if (process->executable && process->executable->inode == inode)
            return -ETXTBSY;
    return 0;
}

static int may_open(const struct inode *inode, unsigned flags)
{
    unsigned access = flags & O_ACCMODE;
    unsigned rights = (access != O_WRONLY ? MAY_READ : 0) |
                      (access != O_RDONLY || flags & O_TRUNC ? MAY_WRITE : 0);
    if (S_ISLNK(inode->mode))
        return -ELOOP;
    if (S_ISDIR(inode->mode) && (rights & MAY_WRITE || flags & O_CREAT))
        return -EISDIR;
    if (inode_permit(inode, rights))
        return -EACCES;
    if (flags & O_NOATIME && !user_owns(inode))
        return -EPERM;
    return rights & MAY_WRITE ? inode_check_not_running(inode) : 0;
}

static int open_by_type(struct file *file)
{
    switch (file->inode->mode & S_IFMT) {
    case S_IFDIR:
        file->ops = &folder_ops;
        return 0;
    case S_IFREG:
        if (file->inode->mount->kind->generated)
            return node_open(file);
        if (file->flags & O_TRUNC) {
            int error = regular_truncate(file->dentry, 0);
            if (error)
                return error;
        }
        file->ops = &regular_ops;
        return 0;
    case S_IFIFO:
        return fifo_open(file);
    case S_IFCHR:
        return character_device_open(file);
    case S_IFBLK:
        return block_device_open(file);
    default:
        return -ENXIO;
    }
}

static int open_dentry(struct dentry *dentry, unsigned flags, struct file **opened)
{
    struct file *file = file_allocate(dentry, NULL, (flags & ~(unsigned)FASYNC) | O_LARGEFILE);
    int error = open_by_type(file);
    if (error) {
        file->ops = NULL;
        file_put(file);
        return error;
    }
    file->flags &= KEPT_FLAGS;
    notify(dentry, IN_OPEN);
    *opened = file;
    return 0;
}

static int open_temporary(struct dentry *folder, unsigned flags, u32 mode, struct file **file)
{
    if (inode_permit(folder->inode, MAY_WRITE | MAY_EXECUTE))
        return -EACCES;
    if (folder->inode->mount->kind->generated)
        return -EOPNOTSUPP;
    struct inode *inode = inode_create_in(folder->inode, S_IFREG | (mode & ~fs_context()->umask));
    inode->links = 0;
    char name[24];
    snprintf(name, sizeof name, "#%lu", inode->number);
    struct dentry *dentry = dentry_create(folder, name, inode);
    dentry->removed = true;
    dentry->linkable = !(flags & O_EXCL);
    int error = open_dentry(dentry, flags, file);
    dentry_put(dentry);
    return error;
}

static bool flags_are_valid(unsigned flags)
{
    if (flags & O_CREAT && flags & O_DIRECTORY)
        return false;
    return !(flags & __O_TMPFILE) || (flags & O_DIRECTORY && (flags & O_ACCMODE) != O_RDONLY);
}

static int open_at(int start_fd, const char *path, unsigned flags, u32 mode, struct file **file)
{
    if (flags & O_PATH)
        flags &= PATH_FLAGS;
    if (!flags_are_valid(flags))
        return -EINVAL;
    bool exclusive = flags & O_CREAT && flags & O_EXCL;
    unsigned how = (flags & O_CREAT ? WALK_MAY_BE_MISSING : 0) |
                   (flags & O_NOFOLLOW || exclusive ? AT_SYMLINK_NOFOLLOW : 0);
    SCOPED_PLACE(place);
    int error = walk(start_fd, path, how, &place);
    if (error)
        return error;
    if (flags & O_CREAT && place.slash)
        return -EISDIR;
    if (!place.dentry || exclusive)
        return entry_create(&place, S_IFREG | (mode & MODE_BITS))
                   ?: open_dentry(place.dentry, flags & ~(unsigned)O_TRUNC, file);

    if (flags & O_DIRECTORY && !S_ISDIR(place.dentry->inode->mode))
        return -ENOTDIR;
    if (flags & __O_TMPFILE)
        return open_temporary(place.dentry, flags, mode & MODE_BITS, file);
    if (flags & O_PATH) {
        *file = file_allocate(place.dentry, &no_ops, flags);
        return 0;
    }
    return may_open(place.dentry->inode, flags) ?: open_dentry(place.dentry, flags, file);
}

int file_open(const char *path, unsigned flags, unsigned mode, struct file **file)
{
    return open_at(AT_FDCWD, path, flags, mode, file);
}

int fs_open_executable(int directory_fd, const char *path, int flags, struct file **file)
{
    SCOPED_PLACE(place);
    unsigned how = (unsigned)flags & (AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW);
    int error = walk(directory_fd, path, how, &place);
    if (error)
        return error;
    const struct inode *inode = place.dentry->inode;
    if (S_ISLNK(inode->mode))
        return -ELOOP;
    if (!S_ISREG(inode->mode) || inode_permit(inode, MAY_EXECUTE))
        return -EACCES;
    return open_dentry(place.dentry, O_RDONLY, file);
}

SYSCALL(openat, int start_fd, uaddr path, unsigned flags, u32 mode)
{
    char text[PATH_MAX];
    long size = copy_string_from_user(text, path, sizeof text);
    if (size < 0)
        return size;
    /* Nothing is created or truncated for a caller who could not be given it. */
    if (fd_next_free(0) < 0)
        return -EMFILE;
    struct file *file = NULL;
    return open_at(start_fd, text, flags, mode, &file) ?: fd_install(file, flags & O_CLOEXEC);
}

SYSCALL(open, uaddr path, unsigned flags, u32 mode)
{
    return sys_openat(AT_FDCWD, path, flags, mode);
}

SYSCALL(creat, uaddr path, u32 mode)
{
    return sys_openat(AT_FDCWD, path, O_CREAT | O_WRONLY | O_TRUNC, mode);
}
