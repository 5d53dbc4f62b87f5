/*
 * Swaps a grant's tree for another, when a saved guest resumes with a new binding.
 *
 * The old mount's lower disk now holds other bytes, so the mount is marked stale and never reads it
 * again. A new mount takes its name. What pointed into the old tree by path (working folders, and
 * grants inside this one) moves to the same place in the new tree.
 */
#include "guest/fs/context.h"
#include "guest/fs/erofs.h"
#include "guest/fs/fs.h"
#include "guest/lib/string.h"
#include "guest/proc/process.h"

/* The folder of that name, or NULL. With `make`, it takes the place of anything else. */
static struct dentry *subfolder(struct dentry *folder, const char *name, bool make)
{
    struct dentry *found = dentry_lookup(folder, name);
    dentry_put(found);
    if (found && S_ISDIR(found->inode->mode))
        return found;
    if (!make)
        return NULL;

    if (found)
        dentry_remove(found);
    folder->inode->links++;
    return dentry_add(folder, name, inode_create(folder->inode->mount, S_IFDIR | 0755));
}

/* The folder under `top` that has the path which `old` has in its mount, or NULL. No reference. */
static struct dentry *counterpart(const struct dentry *old, struct dentry *top, bool make)
{
    const struct dentry *reached = old->inode->mount->root;
    while (top && reached != old) {
        /* The next folder on the way from `reached` down to `old`. */
        const struct dentry *next = old;
        while (next->parent != reached)
            next = next->parent;
        top = subfolder(top, next->name, make);
        reached = next;
    }
    return top;
}

static void move_folder(struct dentry **folder, const struct mount *old, struct dentry *top)
{
    if ((*folder)->inode->mount != old)
        return;
    struct dentry *moved = dentry_get(counterpart(*folder, top, false) ?: top);
    dentry_put(*folder);
    *folder = moved;
}

static void move_inner_grant(struct dentry *root, struct dentry *top)
{
    struct dentry *folder = counterpart(root->parent, top, true);
    struct dentry *hidden = dentry_lookup(folder, root->name);
    if (hidden)
        dentry_remove(hidden);
    dentry_put(hidden);
    dentry_move(root, folder, root->name);
}

/* Empties a stale tree from the leaves up. Open files keep what they need of it. */
static void remove_entries(struct dentry *top)
{
    struct dentry *folder = top;
    for (;;) {
        struct dentry *entry = folder_entry(folder, 0);
        if (entry && entry->inode && S_ISDIR(entry->inode->mode)) {
            folder = entry;
            continue;
        }

        if (!entry && folder == top)
            return;
        if (!entry) {
            entry = folder;
            folder = folder->parent;
        }
        dentry_remove(entry);
    }
}

static void replace(struct mount *old)
{
    struct dentry *folder = old->root->parent;
    old->stale = true;
    old->quota = 0;
    dentry_remove(old->root);

    struct mount *mount = mount_create(old->kind, dentry_add(folder, old->root->name, NULL));
    mount->grant = old->grant;
    mount->spill = old->spill;
    mount->root->inode = grant_attach(mount);

    /* An input may now be a lone file, which has no room for what was inside the old one. */
    struct dentry *top = S_ISDIR(mount->root->inode->mode) ? mount->root : folder;

    list_for_each (process, &processes, struct process, link) {
        if (process->fs) {
            move_folder(&process->fs->working, old, top);
            move_folder(&process->fs->root, old, top);
        }
    }
    list_for_each (inner, &mounts, struct mount, link) {
        if (!inner->stale && inner->root->parent && inner->root->parent->inode->mount == old)
            move_inner_grant(inner->root, top);
    }

    if (S_ISDIR(old->root->inode->mode))
        remove_entries(old->root);
    erofs_detach(old);
}

void fs_rebind(const char *grant)
{
    list_for_each (mount, &mounts, struct mount, link) {
        if (mount->grant && !mount->stale && mount->root->inode &&
            strcmp(mount->grant, grant) == 0) {
            replace(mount);
            return;
        }
    }
}
