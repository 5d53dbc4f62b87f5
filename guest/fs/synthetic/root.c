/* The root of the tree: the image, and what a Linux program expects that the image may lack. */
#include <linux/magic.h>

#include "guest/drivers/virtio.h"
#include "guest/fs/entry.h"
#include "guest/fs/erofs.h"
#include "guest/fs/regular.h"
#include "guest/fs/synthetic/node.h"
#include "guest/fs/trust/trust.h"
#include "guest/kernel/boot.h"
#include "guest/kernel/power.h"
#include "guest/lib/string.h"
#include "guest/net/wire.h"

static const struct mount_kind dev_kind = {"devtmpfs", TMPFS_MAGIC, false};
static const struct mount_kind proc_kind = {"proc", PROC_SUPER_MAGIC, true};
static const struct mount_kind sys_kind = {"sysfs", SYSFS_MAGIC, true};

static bool image_has(const char *const *names)
{
    struct dentry *dentry = dentry_get(tree_root);
    for (; dentry && *names; names++) {
        struct dentry *folder = dentry;
        dentry = S_ISDIR(folder->inode->mode) ? dentry_lookup(folder, *names) : NULL;
        dentry_put(folder);
    }

    bool found = dentry != NULL;
    dentry_put(dentry);
    return found;
}

/*
 * In an image with a package database, a package installs the users and groups. It does so only if
 * their files are missing, as they are after the first stage of debootstrap.
 */
static bool lacks_packages(const struct node *node)
{
    (void)node;
    static const char *const databases[][4] = {
        {"var", "lib", "dpkg", NULL},
        {"var", "lib", "rpm", NULL},
        {"lib", "apk", "db", NULL},
    };
    for (size_t i = 0; i < ARRAY_COUNT(databases); i++)
        if (image_has(databases[i]))
            return false;
    return true;
}

/* Those that install scripts take for granted, with the numbers that Debian fixes for them. */
static const char groups[] =
    "root:x:0:\ndaemon:x:1:\nbin:x:2:\nsys:x:3:\nadm:x:4:\ntty:x:5:\ndisk:x:6:\n"
    "mail:x:8:\nman:x:12:\nsudo:x:27:\nwww-data:x:33:\nshadow:x:42:\nutmp:x:43:\nstaff:x:50:"
    "\nusers:x:100:\nnogroup:x:65534:\n";

static const struct node etc_nodes[] = {
    {"group", S_IFREG | 0644, .text = groups, .is_wanted = lacks_packages},
    {"hostname", S_IFREG | 0644, .text = HOST_NAME "\n"},
    {"hosts", S_IFREG | 0644, .extends = true,
     .text = "127.0.0.1\tlocalhost\n127.0.0.1\t" HOST_NAME "\n"
             "::1\tlocalhost ip6-localhost ip6-loopback\n"},
    NODE_LINK("mtab", "../proc/self/mounts"),
    {"passwd", S_IFREG | 0644, .is_wanted = lacks_packages,
     .text = "root:x:0:0:root:/root:/bin/sh\n"
             "nobody:x:65534:65534:nobody:/nonexistent:/usr/sbin/nologin\n"},
    {"resolv.conf", S_IFREG | 0644, .text = ""},
    {0},
};

static const struct node root_nodes[] = {
    {"dev", S_IFDIR | 0755, .mount = &dev_kind, .children = dev_nodes},
    {"etc", S_IFDIR | 0755, .children = etc_nodes},
    {"proc", S_IFDIR | 0555, .mount = &proc_kind, .children = proc_nodes, .numbered = &process_node,
     .next_number = next_process},
    {.name = "root", S_IFDIR | 0700},
    {"sys", S_IFDIR | 0555, .mount = &sys_kind, .children = sys_nodes},
    {.name = "tmp", S_IFDIR | S_ISVTX | 0777},
    {0},
};

static const struct node root_node = NODE_FOLDER("", root_nodes);

void root_mount(void)
{
    tree_root = dentry_create(NULL, "", NULL);
    struct mount *mount = mount_create(&memory_kind, tree_root);
    tree_root->inode = erofs_attach(mount, virtio_find(MACHINE_ROLE_ROOT, NULL));
    tree_root->inode->node = &root_node;
}

struct inode *root_replace_file(const char *path)
{
    SCOPED_PLACE(place);
    if (entry_make_way(path, WALK_ENTRY, &place) ||
        (place.dentry && S_ISDIR(place.dentry->inode->mode))) {
        note("cannot make %s, which the network needs: the image has something in its way", path);
        power_off(POWER_CANNOT_RUN, 0);
    }

    if (place.dentry) {
        entry_remove(place.dentry);
        dentry_put(place.dentry);
        place.dentry = NULL;
    }
    entry_add(&place, inode_create(place.folder->inode->mount, S_IFREG | 0644));
    return place.dentry->inode;
}

void root_install_network_files(void)
{
    if (!virtio_find(MACHINE_ROLE_NET, NULL))
        return;

    static const char resolver[] = "nameserver " NET_NAME_SERVER "\n";
    regular_append(root_replace_file("/etc/resolv.conf"), resolver, sizeof resolver - 1);
    if (boot.ca)
        trust_add_ca(boot.ca);
}
