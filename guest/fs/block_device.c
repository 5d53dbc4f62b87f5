/* Raw disks. They are not cached, so the host has every byte as soon as a write returns. */
#include <linux/fs.h>

#include "guest/drivers/disk.h"
#include "guest/fs/cache.h"
#include "guest/fs/open.h"
#include "guest/kernel/power.h"
#include "guest/lib/string.h"
#include "guest/mm/user.h"

#define DISK_MAJOR      254
#define MINORS_PER_DISK 16

static bool is_raw_disk(const struct virtio_device *device)
{
    return strcmp(device->role, MACHINE_ROLE_DISK) == 0;
}

static u64 capacity(const struct virtio_device *disk)
{
    return disk->sectors * SECTOR_SIZE;
}

u32 block_device_number(const struct virtio_device *disk)
{
    u32 minor = 0;
    for (const struct link *link = disk->link.previous; link; link = link->previous)
        minor += MINORS_PER_DISK;
    return device_number(DISK_MAJOR, minor);
}

/* Moves what lies in one run of whole sectors. A write that covers only part of them reads first.
 */
static long move_chunk(struct virtio_device *disk, struct iter *iter, u64 offset, bool write)
{
    u64 start = align_down(offset, SECTOR_SIZE), skipped = offset - start;
    size_t size = MIN(iter->left, GRANT_BUFFER_SIZE - skipped);
    size_t whole = align_up(skipped + size, SECTOR_SIZE);
    if ((!write || whole != size) && disk_read(disk, start, grant_buffer, whole))
        return -EIO;
    char *bytes = grant_buffer + skipped;
    if ((write ? iter_take(iter, bytes, size) : iter_put(iter, bytes, size)) < size)
        return -EFAULT;
    return write && disk_write(disk, start, grant_buffer, whole) ? -EIO : (long)size;
}

static long move(struct virtio_device *disk, struct iter *iter, u64 *position, bool write)
{
    if (!iter->left || *position >= capacity(disk))
        return write && iter->left ? -ENOSPC : 0;
    iter->left = MIN(iter->left, capacity(disk) - *position);
    long done = 0, count = 0;
    while (iter->left && (count = move_chunk(disk, iter, *position, write)) > 0) {
        *position += (u64)count;
        done += count;
    }
    return done ?: count;
}

static long block_read(struct file *file, struct iter *out, u64 *position)
{
    return move(file->private, out, position, false);
}

static long block_write(struct file *file, struct iter *in, u64 *position)
{
    long count = move(file->private, in, position, true);
    return count > 0 && file->flags & O_DSYNC ? block_device_flush(file) ?: count : count;
}

static long block_seek(struct file *file, i64 offset, int whence)
{
    u64 old = file->position;
    long result = file_seek_within(file, offset, whence, capacity(file->private));
    if (file->position <= capacity(file->private))
        return result;
    file->position = old;
    return -EINVAL;
}

static long block_ioctl(struct file *file, unsigned request, u64 argument)
{
    const struct virtio_device *disk = file->private;
    switch (request) {
    case BLKGETSIZE64:
        return copy_to_user(argument, &(u64){capacity(disk)}, sizeof(u64));
    case BLKGETSIZE:
        return copy_to_user(argument, &disk->sectors, sizeof(u64));
    case BLKSSZGET:
    case BLKPBSZGET:
    case BLKIOMIN:
        return copy_to_user(argument, &(int){SECTOR_SIZE}, sizeof(int));
    case BLKROGET:
        return copy_to_user(argument, &(int){disk->read_only}, sizeof(int));
    case BLKFLSBUF:
        return block_device_flush(file);
    default:
        return -ENOTTY;
    }
}

static const struct file_ops block_ops = {
    .read = block_read,
    .write = block_write,
    .seek = block_seek,
    .ioctl = block_ioctl,
};

int block_device_open(struct file *file)
{
    list_for_each (disk, &virtio_devices, struct virtio_device, link) {
        if (is_raw_disk(disk) && block_device_number(disk) == file->inode->device) {
            grant_disk_sectors(disk);
            file->ops = &block_ops;
            file->private = disk;
            return disk->read_only && file_is_writable(file) ? -EROFS : 0;
        }
    }
    return -ENXIO;
}

int block_device_flush(const struct file *file)
{
    struct virtio_device *disk = file->private;
    return disk->read_only ? 0 : disk_flush(disk);
}

void block_devices_flush(void)
{
    list_for_each (disk, &virtio_devices, struct virtio_device, link) {
        if (is_raw_disk(disk) && !disk->read_only && disk_flush(disk))
            note("the host could not flush the disk at %s", disk->path);
    }
}
