#include <linux/fs.h>

#include "guest/fs/entry.h"
#include "guest/fs/notify.h"

static bool is_folder(const struct place *place)
{
    return place->dentry && S_ISDIR(place->dentry->inode->mode);
}

/* What can be told from the two paths alone, in the order in which Linux finds it. */
static int check_places(const struct place *old, const struct place *new, unsigned flags)
{
    bool exchange = flags & RENAME_EXCHANGE;
    if (old->folder && new->folder && old->folder->inode->mount != new->folder->inode->mount)
        return -EXDEV;
    if (!place_is_entry(old))
        return -EBUSY;
    if (!place_is_entry(new))
        return flags & RENAME_NOREPLACE ? -EEXIST : -EBUSY;
    if (!old->dentry || (exchange && !new->dentry))
        return -ENOENT;
    if (flags & RENAME_NOREPLACE && new->dentry)
        return -EEXIST;
    if ((old->slash && !is_folder(old)) || (new->slash && !is_folder(exchange ? new : old)))
        return -ENOTDIR;
    if (dentry_is_within(new->folder, old->dentry))
        return -EINVAL;
    if (dentry_is_within(old->folder, new->dentry))
        return exchange ? -EINVAL : -ENOTEMPTY;
    return 0;
}

/* A folder that gets a new parent has its ".." rewritten. */
static int may_move(const struct place *from, const struct place *to)
{
    int error = entry_may_remove(from, is_folder(from));
    if (!error && is_folder(from) && from->folder != to->folder)
        error = inode_permit(from->dentry->inode, MAY_WRITE);
    return error;
}

static int may_replace(const struct place *new, bool with_folder)
{
    if (!new->dentry)
        return entry_may_name(new);
    int error = entry_may_remove(new, with_folder);
    return error ?: with_folder && folder_entry(new->dentry, 0) ? -ENOTEMPTY : 0;
}

/* The two halves of a move's bookkeeping, around the edit of the tree. */
static u32 depart(struct dentry *dentry)
{
    static u32 last_cookie;
    dentry->parent->inode->links -= S_ISDIR(dentry->inode->mode);
    inode_mark_modified(dentry->parent->inode);
    notify_folder(dentry, IN_MOVED_FROM, ++last_cookie);
    return last_cookie;
}

static void arrive(struct dentry *dentry, u32 cookie)
{
    dentry->parent->inode->links += S_ISDIR(dentry->inode->mode);
    inode_mark_modified(dentry->parent->inode);
    inode_mark_changed(dentry->inode);
    notify_folder(dentry, IN_MOVED_TO, cookie);
    notify_inode(dentry->inode, IN_MOVE_SELF);
}

static int move(const struct place *old, const struct place *new)
{
    int error = may_move(old, new) ?: may_replace(new, is_folder(old));
    if (error)
        return error;
    u32 cookie = depart(old->dentry);
    if (new->dentry)
        entry_remove(new->dentry);
    dentry_move(old->dentry, new->folder, new->name);
    arrive(old->dentry, cookie);
    return 0;
}

static int exchange(const struct place *a, const struct place *b)
{
    int error = may_move(a, b) ?: may_move(b, a);
    if (error)
        return error;
    u32 a_cookie = depart(a->dentry), b_cookie = depart(b->dentry);
    dentry_exchange(a->dentry, b->dentry);
    arrive(a->dentry, a_cookie);
    arrive(b->dentry, b_cookie);
    return 0;
}

SYSCALL(renameat2, int old_fd, uaddr old_path, int new_fd, uaddr new_path, unsigned flags)
{
    if (flags && flags != RENAME_NOREPLACE && flags != RENAME_EXCHANGE)
        return -EINVAL;
    SCOPED_PLACE(old);
    SCOPED_PLACE(new);
    int error = walk_user(old_fd, old_path, WALK_ENTRY, &old)
                    ?: walk_user(new_fd, new_path, WALK_ENTRY, &new)
                    ?: check_places(&old, &new, flags);
    if (error || (new.dentry &&new.dentry->inode == old.dentry->inode))
        return error;
    return flags == RENAME_EXCHANGE ? exchange(&old, &new) : move(&old, &new);
}

SYSCALL(renameat, int old_fd, uaddr old_path, int new_fd, uaddr new_path)
{
    return sys_renameat2(old_fd, old_path, new_fd, new_path, 0);
}

SYSCALL(rename, uaddr old_path, uaddr new_path)
{
    return sys_renameat2(AT_FDCWD, old_path, AT_FDCWD, new_path, 0);
}
