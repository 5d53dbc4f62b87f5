/* The file system's share of a process, from the first one's start to each one's end. */
#include "guest/fs/context.h"

#include "guest/fs/fd.h"
#include "guest/fs/fs.h"
#include "guest/fs/synthetic/node.h"
#include "guest/fs/walk.h"
#include "guest/mm/heap.h"
#include "guest/mm/user.h"
#include "guest/proc/process.h"

#define DEFAULT_UMASK 022

struct fs_context *fs_context(void)
{
    return current->process->fs;
}

static struct fs_context *create_context(struct dentry *root, struct dentry *working, u32 umask)
{
    struct fs_context *context = kalloc(sizeof *context);
    *context = (struct fs_context){1, dentry_get(root), dentry_get(working), umask};
    return context;
}

void fs_init(struct process *first)
{
    root_mount();
    first->fs = create_context(tree_root, tree_root, DEFAULT_UMASK);
    first->fds = fd_table_create();
    root_install_network_files();
    grants_place();
}

void fs_fork(struct process *child, bool share_fds, bool share_context)
{
    struct fs_context *context = fs_context();
    if (share_context)
        context->references++;
    child->fs =
        share_context ? context : create_context(context->root, context->working, context->umask);
    child->fds = fd_table_inherit(share_fds);
}

void fs_exit(void)
{
    fd_table_leave();
    struct fs_context *context = fs_context();
    current->process->fs = NULL;
    if (--context->references)
        return;
    dentry_put(context->root);
    dentry_put(context->working);
    kfree(context);
}

static int enter(struct dentry **setting, struct dentry *folder)
{
    int error = S_ISDIR(folder->inode->mode) ? inode_permit(folder->inode, MAY_EXECUTE) : -ENOTDIR;
    if (error)
        return error;
    if (setting == &fs_context()->root && !user_may(CAP_SYS_CHROOT))
        return -EPERM;
    dentry_get(folder);
    dentry_put(*setting);
    *setting = folder;
    return 0;
}

int fs_change_directory(const char *path)
{
    SCOPED_PLACE(place);
    return walk(AT_FDCWD, path, 0, &place) ?: enter(&fs_context()->working, place.dentry);
}

SYSCALL(chdir, uaddr path)
{
    SCOPED_PLACE(place);
    return walk_user(AT_FDCWD, path, 0, &place) ?: enter(&fs_context()->working, place.dentry);
}

SYSCALL(fchdir, int fd)
{
    const struct file *file = fd_peek_any(fd);
    return file ? enter(&fs_context()->working, file->dentry) : -EBADF;
}

SYSCALL(chroot, uaddr path)
{
    SCOPED_PLACE(place);
    return walk_user(AT_FDCWD, path, 0, &place) ?: enter(&fs_context()->root, place.dentry);
}

SYSCALL(getcwd, uaddr buffer, size_t size)
{
    char path[PATH_MAX];
    const struct dentry *working = fs_context()->working;
    if (working->removed || !dentry_is_within(working, fs_context()->root))
        return -ENOENT;
    long length = dentry_path(working, path);
    if (length < 0)
        return length;
    if ((size_t)length >= size)
        return -ERANGE;
    return copy_to_user(buffer, path, (size_t)length + 1) ?: length + 1;
}

SYSCALL(umask, u32 mask)
{
    u32 old = fs_context()->umask;
    fs_context()->umask = mask & 0777;
    return old;
}
