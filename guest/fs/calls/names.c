/* Making and removing names. */
#include "guest/fs/entry.h"
#include "guest/fs/notify.h"
#include "guest/lib/string.h"
#include "guest/mm/user.h"

/* Only a folder's name may be written with a slash after it. */
static int may_add_file(const struct place *place)
{
    return place->slash && !place->dentry ? -ENOENT : entry_may_add(place);
}

SYSCALL(mkdirat, int start_fd, uaddr path, u32 mode)
{
    SCOPED_PLACE(place);
    return walk_user(start_fd, path, WALK_ENTRY, &place)
               ?: entry_create(&place, S_IFDIR | (mode & (0777 | S_ISVTX)));
}

SYSCALL(mkdir, uaddr path, u32 mode)
{
    return sys_mkdirat(AT_FDCWD, path, mode);
}

SYSCALL(mknodat, int start_fd, uaddr path, u32 mode, u32 device)
{
    mode = (mode & S_IFMT ?: S_IFREG) | (mode & MODE_BITS);
    bool is_device = S_ISCHR(mode) || S_ISBLK(mode);
    if (!is_device && !S_ISREG(mode) && !S_ISFIFO(mode) && !S_ISSOCK(mode))
        return S_ISDIR(mode) ? -EPERM : -EINVAL;
    SCOPED_PLACE(place);
    int error = walk_user(start_fd, path, WALK_ENTRY, &place) ?: may_add_file(&place);
    if (!error)
        error = is_device && !user_may(CAP_MKNOD) ? -EPERM : entry_create(&place, mode);
    if (!error && is_device)
        place.dentry->inode->device = device;
    return error;
}

SYSCALL(mknod, uaddr path, u32 mode, u32 device)
{
    return sys_mknodat(AT_FDCWD, path, mode, device);
}

int socket_name_create(const char *path, struct inode **inode)
{
    SCOPED_PLACE(place);
    int error = walk(AT_FDCWD, path, WALK_ENTRY, &place)
                    ?: may_add_file(&place) ?: entry_create(&place, S_IFSOCK | 0777);
    if (!error)
        *inode = inode_get(place.dentry->inode);
    return error == -EEXIST ? -EADDRINUSE : error;
}

int socket_name_find(const char *path, struct inode **inode)
{
    SCOPED_PLACE(place);
    int error = walk(AT_FDCWD, path, 0, &place) ?: inode_permit(place.dentry->inode, MAY_WRITE);
    if (error)
        return error;
    if (!S_ISSOCK(place.dentry->inode->mode))
        return -ECONNREFUSED;
    *inode = inode_get(place.dentry->inode);
    return 0;
}

SYSCALL(symlinkat, uaddr target, int start_fd, uaddr path)
{
    char text[PATH_MAX];
    long size = copy_string_from_user(text, target, sizeof text);
    if (size <= 0)
        return size ?: -ENOENT;
    SCOPED_PLACE(place);
    int error = walk_user(start_fd, path, WALK_ENTRY, &place) ?: may_add_file(&place);
    if (error)
        return error;
    if (mount_room(place.folder->inode->mount, (u64)size) < (u64)size)
        return -ENOSPC;
    struct inode *inode = inode_create_in(place.folder->inode, S_IFLNK | 0777);
    inode_set_target(inode, text);
    entry_add(&place, inode);
    return 0;
}

SYSCALL(symlink, uaddr target, uaddr path)
{
    return sys_symlinkat(target, AT_FDCWD, path);
}

SYSCALL(linkat, int old_fd, uaddr old_path, int new_fd, uaddr new_path, unsigned flags)
{
    if (flags & ~(unsigned)(AT_SYMLINK_FOLLOW | AT_EMPTY_PATH))
        return -EINVAL;
    unsigned how = (flags & AT_EMPTY_PATH) | (flags & AT_SYMLINK_FOLLOW ? 0 : AT_SYMLINK_NOFOLLOW);
    SCOPED_PLACE(old);
    SCOPED_PLACE(new);
    int error = walk_user(old_fd, old_path, how, &old)
                    ?: walk_user(new_fd, new_path, WALK_ENTRY, &new) ?: may_add_file(&new);
    if (error)
        return error;
    struct inode *inode = old.dentry->inode;
    if (inode->mount != new.folder->inode->mount)
        return -EXDEV;
    if (S_ISDIR(inode->mode))
        return -EPERM;
    if (!inode->links && !old.dentry->linkable)
        return -ENOENT;
    old.dentry->linkable = false;
    inode->links++;
    inode_mark_changed(inode);
    notify_inode(inode, IN_ATTRIB);
    entry_add(&new, inode_get(inode));
    return 0;
}

SYSCALL(link, uaddr old_path, uaddr new_path)
{
    return sys_linkat(AT_FDCWD, old_path, AT_FDCWD, new_path, 0);
}

static int may_remove_folder(const struct place *place)
{
    if (!place_is_entry(place))
        return !place->folder ? -EBUSY : strcmp(place->name, ".") == 0 ? -EINVAL : -ENOTEMPTY;
    return entry_may_remove(place, true) ?: folder_entry(place->dentry, 0) ? -ENOTEMPTY : 0;
}

static int may_remove_file(const struct place *place)
{
    if (!place_is_entry(place))
        return -EISDIR;
    if (place->slash && place->dentry && !S_ISDIR(place->dentry->inode->mode))
        return -ENOTDIR;
    return entry_may_remove(place, false);
}

SYSCALL(unlinkat, int start_fd, uaddr path, unsigned flags)
{
    if (flags & ~(unsigned)AT_REMOVEDIR)
        return -EINVAL;
    SCOPED_PLACE(place);
    int error = walk_user(start_fd, path, WALK_ENTRY, &place)
                    ?: (flags ? may_remove_folder : may_remove_file)(&place);
    if (error)
        return error;
    entry_remove(place.dentry);
    notify_folder(place.dentry, IN_DELETE, 0);
    return 0;
}

SYSCALL(unlink, uaddr path)
{
    return sys_unlinkat(AT_FDCWD, path, 0);
}

SYSCALL(rmdir, uaddr path)
{
    return sys_unlinkat(AT_FDCWD, path, AT_REMOVEDIR);
}
