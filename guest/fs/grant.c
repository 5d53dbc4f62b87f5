/* File grants: their names go into the tree at the start, and their disks wait for a look-up. */
#include "guest/drivers/virtio.h"
#include "guest/fs/entry.h"
#include "guest/fs/erofs.h"
#include "guest/fs/open.h"
#include "guest/kernel/boot.h"
#include "guest/kernel/power.h"
#include "guest/lib/string.h"
#include "guest/mm/heap.h"

char *grant_buffer;

static bool has_role(const struct virtio_device *device, const char *role)
{
    return strcmp(device->role, role) == 0;
}

u64 grant_disk_sectors(struct virtio_device *disk)
{
    /* While a warm start is being made the size is hidden, until this ends the making. */
    virtq_notify(&disk->queues[0]);
    return disk->sectors;
}

struct virtio_device *grant_lower_disk(const char *path)
{
    struct virtio_device *disk = virtio_find(MACHINE_ROLE_LOWER, path);
    return disk && grant_disk_sectors(disk) ? disk : NULL;
}

void grant_give_to_user(struct inode *inode)
{
    inode->uid = boot.user.id;
    inode->gid = boot.user.groups[0];
}

struct inode *grant_attach(struct mount *mount)
{
    struct virtio_device *lower = grant_lower_disk(mount->grant);
    const struct virtio_device *export = virtio_find(MACHINE_ROLE_EXPORT, mount->grant);
    struct virtio_device *spill = virtio_find(MACHINE_ROLE_SPILL, mount->grant);

    /* A mount that replaces another keeps its spill, where open files may still have blocks. */
    if (spill && !mount->spill) {
        mount->spill = kalloc(sizeof *mount->spill);
        mount->spill->disk = spill;
    }
    mount->quota = export ? export->quota : 0;

    if (lower)
        return erofs_attach(mount, lower);

    struct inode *root = inode_create(mount, S_IFDIR | 0755);
    grant_give_to_user(root);
    root->folder.complete = true;
    return root;
}

/* Whatever had the name is hidden, as it would be by a mount. */
static int clear_name(const char *path, struct place *place)
{
    int error = entry_make_way(path, 0, place);
    if (error)
        return error;
    if (!place_is_entry(place) || place->folder->inode->mount->kind->generated ||
        (place->dentry && place->dentry->mount && place->dentry->mount->grant))
        return -EBUSY;

    if (place->dentry) {
        place->folder->inode->links -= S_ISDIR(place->dentry->inode->mode);
        dentry_remove(place->dentry);
    }
    return 0;
}

static void place_grant(struct virtio_device *device)
{
    SCOPED_PLACE(place);
    if (clear_name(device->path, &place)) {
        note("a grant cannot appear at %s: the image has a file or a broken link in its way, or "
             "the place is taken",
             device->path);
        power_off(POWER_CANNOT_RUN, 0);
    }

    if (!grant_buffer && !has_role(device, MACHINE_ROLE_LOWER))
        grant_buffer = kalloc(GRANT_BUFFER_SIZE);
    if (has_role(device, MACHINE_ROLE_EXPORT))
        export_listen(device);

    struct dentry *dentry = dentry_add(place.folder, place.name, NULL);
    if (has_role(device, MACHINE_ROLE_DISK)) {
        u32 mode = S_IFBLK | (device->read_only ? 0440 : 0660);
        dentry->inode = inode_create(place.folder->inode->mount, mode);
        grant_give_to_user(dentry->inode);
        dentry->inode->device = block_device_number(device);
    } else {
        mount_create(&memory_kind, dentry)->grant = device->path;
        place.folder->inode->links++;
    }
}

/* A volume has three devices, and any one of them may speak for it. */
static bool stands_for_grant(const struct virtio_device *device)
{
    if (has_role(device, MACHINE_ROLE_LOWER))
        return !virtio_find(MACHINE_ROLE_EXPORT, device->path);
    return has_role(device, MACHINE_ROLE_EXPORT) || has_role(device, MACHINE_ROLE_DISK);
}

void grants_place(void)
{
    /* Shorter paths go first, since one grant may lie within another. */
    for (size_t length = 0, next; length != SIZE_MAX; length = next) {
        next = SIZE_MAX;
        list_for_each (device, &virtio_devices, struct virtio_device, link) {
            if (!device->path || !stands_for_grant(device))
                continue;

            size_t own = strlen(device->path);
            if (own == length)
                place_grant(device);
            else if (own > length)
                next = MIN(next, own);
        }
    }
}
