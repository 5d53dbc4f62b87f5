#include "guest/fs/mount.h"

#include <linux/magic.h>

#include "guest/abi/export.h"
#include "guest/fs/dentry.h"
#include "guest/fs/erofs.h"
#include "guest/fs/spill.h"
#include "guest/kernel/power.h"
#include "guest/mm/heap.h"

struct list mounts;

const struct mount_kind memory_kind = {"tmpfs", TMPFS_MAGIC, false};

struct mount nameless_mount = {.kind = &memory_kind, .device = 1};

struct mount *mount_create(const struct mount_kind *kind, struct dentry *root)
{
    const struct mount *last = list_item(mounts.last, struct mount, link) ?: &nameless_mount;
    struct mount *mount = kalloc(sizeof *mount);
    mount->kind = kind;
    mount->root = dentry_get(root);
    mount->device = last->device + 1;
    root->mount = mount;
    list_append(&mounts, &mount->link);
    return mount;
}

static void count_lower(struct mount *mount)
{
    if (mount->lower && !mount->counted)
        erofs_count(mount);
    mount->counted = true;
}

u64 mount_bytes(struct mount *mount)
{
    count_lower(mount);
    return mount->used + mount->lower_used;
}

u64 mount_entries(struct mount *mount)
{
    count_lower(mount);
    return mount->entries + mount->lower_entries;
}

u64 mount_room(struct mount *mount, u64 wanted)
{
    if (!mount->quota || !wanted)
        return wanted;
    if (mount->spill && mount->spill->failed)
        return 0;
    u64 room = mount->quota - MIN(mount_bytes(mount), mount->quota);
    if (room < wanted && !mount->reported_full) {
        mount->reported_full = true;
        note("%s is full: its grant's size is %lu bytes; raise `size` in the spec", mount->grant,
             mount->quota);
    }
    return MIN(room, wanted);
}

bool mount_has_room_for_entry(struct mount *mount)
{
    if (!mount->quota)
        return scratch_has_room_for_entry(mount);

    u64 allowed = export_entries_allowed(mount->quota);
    if (mount_entries(mount) >= allowed && !mount->reported_full) {
        mount->reported_full = true;
        note("%s is full: its grant's size allows %lu files and folders", mount->grant, allowed);
    }
    return mount_entries(mount) < allowed;
}
