/* The two tables of mounts. */
#include "guest/fs/synthetic/node.h"
#include "guest/lib/string.h"

/* Mounts are made by their first look-up, and all of them lie at most two folders down. */
static void make_all_mounts(void)
{
    folder_complete(tree_root);
    struct dentry *dev = dentry_lookup(tree_root, "dev");
    if (S_ISDIR(dev->inode->mode))
        folder_complete(dev);
    dentry_put(dev);
}

static void put_path(struct text *out, const struct mount *mount)
{
    char path[PATH_MAX];
    long size = dentry_path(mount->root, path);
    for (long i = 0; i < size; i++)
        text_printf(out, strchr(" \t\n\\", path[i]) ? "\\%03o" : "%c", path[i]);
}

void show_mounts(struct text *out, const struct subject *subject)
{
    (void)subject;
    make_all_mounts();
    list_for_each (mount, &mounts, struct mount, link) {
        if (mount->root->removed)
            continue;
        text_printf(out, "%s ", mount->kind->name);
        put_path(out, mount);
        text_printf(out, " %s rw,relatime 0 0\n", mount->kind->name);
    }
}

void show_mountinfo(struct text *out, const struct subject *subject)
{
    (void)subject;
    make_all_mounts();
    list_for_each (mount, &mounts, struct mount, link) {
        if (mount->root->removed)
            continue;
        const struct mount *above = mount->root->parent ? mount->root->parent->inode->mount : mount;
        text_printf(out, "%u %u 0:%u / ", mount->device, above->device, mount->device);
        put_path(out, mount);
        text_printf(out, " rw,relatime - %s %s rw\n", mount->kind->name, mount->kind->name);
    }
}
