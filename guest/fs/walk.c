#include "guest/fs/walk.h"

#include "guest/fs/context.h"
#include "guest/fs/fd.h"
#include "guest/fs/missed.h"
#include "guest/fs/synthetic/node.h"
#include "guest/lib/string.h"
#include "guest/mm/user.h"

#define LINKS_MAX 40

struct walker {
    struct place *place;
    unsigned links;
};

void place_release(struct place *place)
{
    dentry_put(place->dentry);
    dentry_put(place->folder);
}

bool place_is_entry(const struct place *place)
{
    return place->folder && strcmp(place->name, ".") != 0 && strcmp(place->name, "..") != 0;
}

/* Takes over a reference to `dentry`. */
static void jump(struct place *place, struct dentry *dentry)
{
    place_release(place);
    place->dentry = dentry;
    place->folder = NULL;
    place->slash = false;
}

static int step(struct place *place, const char *name, size_t size)
{
    struct dentry *folder = place->dentry;
    if (!folder)
        return -ENOENT;
    if (!S_ISDIR(folder->inode->mode))
        return -ENOTDIR;
    if (folder->inode->mount->stale)
        return -ESTALE;
    if (inode_permit(folder->inode, MAY_EXECUTE))
        return -EACCES;
    if (size > NAME_MAX)
        return -ENAMETOOLONG;
    memcpy(place->name, name, size);
    place->name[size] = '\0';
    place->slash = name[size] == '/';
    dentry_put(place->folder);
    place->folder = folder;

    if (place_is_entry(place))
        place->dentry = dentry_lookup(folder, place->name);
    else if (size == 1 || folder == fs_context()->root || !folder->parent)
        place->dentry = dentry_get(folder);
    else
        place->dentry = dentry_get(folder->parent);
    return 0;
}

static int walk_names(struct walker *walker, const char *path, unsigned flags);

static int follow(struct walker *walker)
{
    struct place *place = walker->place;
    if (++walker->links > LINKS_MAX)
        return -ELOOP;
    bool slash = place->slash;
    struct inode *link = inode_get(place->dentry->inode);
    int error;
    if (link->target) {
        jump(place, dentry_get(place->folder));
        error = walk_names(walker, link->target, 0);
    } else {
        jump(place, node_follow(link));
        error = place->dentry ? 0 : -ENOENT;
    }
    inode_put(link);
    place->slash |= slash;
    return error;
}

static int walk_names(struct walker *walker, const char *path, unsigned flags)
{
    struct place *place = walker->place;
    if (*path == '/')
        jump(place, dentry_get(fs_context()->root));
    while (*path == '/')
        path++;
    while (*path) {
        const char *name = path;
        while (*path && *path != '/')
            path++;
        int error = step(place, name, (size_t)(path - name));
        while (*path == '/')
            path++;
        bool stays =
            !*path && (flags & WALK_ENTRY || (flags & AT_SYMLINK_NOFOLLOW && !place->slash));
        if (!error && !stays && place->dentry && S_ISLNK(place->dentry->inode->mode))
            error = follow(walker);
        if (error)
            return error;
    }
    return 0;
}

static int walk_from(int start_fd, const char *path, unsigned flags, struct place *place)
{
    if (!*path && !(flags & AT_EMPTY_PATH))
        return -ENOENT;
    if (*path != '/') {
        const struct file *start = fd_peek_any(start_fd);
        if (!start && start_fd != AT_FDCWD)
            return -EBADF;
        place->dentry = dentry_get(start ? start->dentry : fs_context()->working);
    }
    int error = walk_names(&(struct walker){place, 0}, path, flags);
    if (error || flags & WALK_ENTRY)
        return error;
    if (!place->dentry)
        return flags & WALK_MAY_BE_MISSING ? 0 : -ENOENT;
    return place->slash && !S_ISDIR(place->dentry->inode->mode) ? -ENOTDIR : 0;
}

int walk(int start_fd, const char *path, unsigned flags, struct place *place)
{
    int error = walk_from(start_fd, path, flags, place);
    if (error == -ENOENT && !(flags & (WALK_ENTRY | WALK_MAY_BE_MISSING)))
        missed_note(path);
    return error;
}

int walk_user(int start_fd, uaddr path, unsigned flags, struct place *place)
{
    char text[PATH_MAX];
    long size = copy_string_from_user(text, path, sizeof text);
    return size < 0 ? (int)size : walk(start_fd, text, flags, place);
}

int walk_fd(int fd, struct place *place)
{
    const struct file *file = fd_peek(fd);
    if (!file)
        return -EBADF;
    place->dentry = dentry_get(file->dentry);
    return 0;
}
