/* /dev, and the character devices that are not terminals. */
#include <linux/magic.h>

#include "guest/fs/open.h"
#include "guest/fs/synthetic/node.h"
#include "guest/kernel/random.h"

#define MEM_MAJOR 1
#define TTY_GROUP 5

enum memory_minor {
    MINOR_NULL = 3,
    MINOR_ZERO = 5,
    MINOR_FULL = 7,
    MINOR_RANDOM = 8,
    MINOR_URANDOM = 9,
};

#define NODE_DEVICE(name, major, minor)                                                            \
    {                                                                                              \
        name, S_IFCHR | 0666, .device = (major) << 8 | (minor)                                     \
    }

static const struct mount_kind pts_kind = {"devpts", DEVPTS_SUPER_MAGIC, false};

static const struct node pts_nodes[] = {
    NODE_DEVICE("ptmx", TTY_MAJOR, 2),
    {0},
};

const struct node dev_nodes[] = {
    NODE_LINK("fd", "/proc/self/fd"),
    NODE_DEVICE("full", MEM_MAJOR, MINOR_FULL),
    NODE_DEVICE("null", MEM_MAJOR, MINOR_NULL),
    NODE_DEVICE("ptmx", TTY_MAJOR, 2),
    {"pts", S_IFDIR | 0755, .mount = &pts_kind, .children = pts_nodes},
    NODE_DEVICE("random", MEM_MAJOR, MINOR_RANDOM),
    {"shm", S_IFDIR | S_ISVTX | 0777, .mount = &memory_kind},
    NODE_LINK("stderr", "/proc/self/fd/2"),
    NODE_LINK("stdin", "/proc/self/fd/0"),
    NODE_LINK("stdout", "/proc/self/fd/1"),
    NODE_DEVICE("tty", TTY_MAJOR, 0),
    NODE_DEVICE("urandom", MEM_MAJOR, MINOR_URANDOM),
    NODE_DEVICE("zero", MEM_MAJOR, MINOR_ZERO),
    {0},
};

static long memory_read(struct file *file, struct iter *out, u64 *position)
{
    (void)position;
    u32 minor = device_minor(file->inode->device);
    if (minor == MINOR_NULL || !out->left)
        return 0;
    if (minor == MINOR_RANDOM || minor == MINOR_URANDOM)
        return random_read(out);
    return (long)iter_put_zeros(out, out->left) ?: -EFAULT;
}

static long memory_write(struct file *file, struct iter *in, u64 *position)
{
    (void)position;
    return device_minor(file->inode->device) == MINOR_FULL ? -ENOSPC : (long)in->left;
}

static long memory_seek(struct file *file, i64 offset, int whence)
{
    (void)file, (void)offset, (void)whence;
    return 0;
}

static int memory_mmap(struct file *file, bool shared_write)
{
    (void)shared_write;
    return device_minor(file->inode->device) == MINOR_ZERO ? MMAP_AS_ANONYMOUS : -ENODEV;
}

static const struct file_ops memory_ops = {
    .read = memory_read,
    .write = memory_write,
    .seek = memory_seek,
    .mmap = memory_mmap,
};

int character_device_open(struct file *file)
{
    u32 device = file->inode->device, major = device_major(device);
    if (major == TTY_MAJOR || major == PTS_MAJOR)
        return tty_open(file, major, device_minor(device));
    for (const struct node *node = dev_nodes; node->name; node++) {
        if (major == MEM_MAJOR && node->device == device) {
            file->ops = &memory_ops;
            return 0;
        }
    }
    return -ENXIO;
}

/* Both are mounts, which stay in the tree, unless a grant has taken the place of one. */
static struct dentry *pts_folder(void)
{
    struct dentry *dev = dentry_lookup(tree_root, "dev");
    struct dentry *pts = S_ISDIR(dev->inode->mode) ? dentry_lookup(dev, "pts") : NULL;
    dentry_put(dev);
    dentry_put(pts);
    return pts && pts->inode->mount->kind == &pts_kind ? pts : NULL;
}

void pts_withdraw(unsigned number)
{
    char name[12];
    snprintf(name, sizeof name, "%u", number);
    struct dentry *folder = pts_folder(), *dentry = folder ? dentry_lookup(folder, name) : NULL;
    if (dentry) {
        inode_drop_link(dentry->inode);
        dentry_remove(dentry);
        dentry_put(dentry);
    }
}

void pts_publish(unsigned number)
{
    pts_withdraw(number);
    struct dentry *folder = pts_folder();
    if (!folder)
        return;
    struct inode *inode = inode_create_in(folder->inode, S_IFCHR | 0620);
    inode->gid = TTY_GROUP;
    inode->device = device_number(PTS_MAJOR, number);
    char name[12];
    snprintf(name, sizeof name, "%u", number);
    dentry_add(folder, name, inode);
}
