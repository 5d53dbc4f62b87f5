#include "guest/fs/entry.h"

#include "guest/fs/context.h"
#include "guest/fs/notify.h"
#include "guest/lib/string.h"
#include "guest/mm/heap.h"

int entry_may_name(const struct place *place)
{
    if (place->dentry)
        return -EEXIST;
    if (place->folder->removed || place->folder->inode->mount->kind->generated)
        return -ENOENT;
    return inode_permit(place->folder->inode, MAY_WRITE | MAY_EXECUTE);
}

int entry_may_add(const struct place *place)
{
    return entry_may_name(place)
               ?: mount_has_room_for_entry(place->folder->inode->mount) ? 0
                                                                        : -ENOSPC;
}

int entry_may_remove(const struct place *place, bool as_folder)
{
    if (!place->dentry)
        return -ENOENT;
    const struct inode *folder = place->folder->inode, *inode = place->dentry->inode;
    if (inode_permit(folder, MAY_WRITE | MAY_EXECUTE))
        return -EACCES;
    if (folder->mode & S_ISVTX && !user_owns(folder) && !user_owns(inode))
        return -EPERM;
    if (as_folder != S_ISDIR(inode->mode))
        return as_folder ? -ENOTDIR : -EISDIR;
    if (folder->mount->kind->generated)
        return -EPERM;
    return place->dentry->mount ? -EBUSY : 0;
}

void entry_add(struct place *place, struct inode *inode)
{
    place->dentry = dentry_get(dentry_add(place->folder, place->name, inode));
    place->folder->inode->links += S_ISDIR(inode->mode);
    inode_mark_modified(place->folder->inode);
    notify_folder(place->dentry, IN_CREATE, 0);
}

int entry_create(struct place *place, u32 mode)
{
    int error = entry_may_add(place);
    if (!error)
        entry_add(place, inode_create_in(place->folder->inode, mode & ~fs_context()->umask));
    return error;
}

void entry_remove(struct dentry *dentry)
{
    struct inode *folder = dentry->parent->inode;
    folder->links -= S_ISDIR(dentry->inode->mode);
    inode_mark_modified(folder);
    inode_drop_link(dentry->inode);
    if (!S_ISDIR(dentry->inode->mode))
        notify_inode(dentry->inode, IN_ATTRIB);
    dentry_remove(dentry);
}

static int make_folder(const char *path)
{
    SCOPED_PLACE(place);
    int error = walk(AT_FDCWD, path, WALK_MAY_BE_MISSING, &place);
    return error || place.dentry ? error : entry_create(&place, S_IFDIR | 0755);
}

int entry_make_way(const char *path, unsigned flags, struct place *place)
{
    int error = 0;
    for (const char *slash = path; !error && (slash = strchr(slash + 1, '/'));) {
        char *folder = kstrndup(path, (size_t)(slash - path));
        error = make_folder(folder);
        kfree(folder);
    }
    return error ?: walk(AT_FDCWD, path, flags | WALK_MAY_BE_MISSING, place);
}
