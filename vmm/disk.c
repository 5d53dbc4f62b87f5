/*
 * The stores behind devices/blk.c. That file has checked each range against the disk's size, so a
 * host file never grows past the size that the launcher gave it.
 */
#include "vmm/disk.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"
#include "devices/blk.h"
#include "guest/abi/machine.h"
#include "image/root.h"

struct root_disk {
    struct image_root *root;
    const struct bus *bus;
    char private[256 * KIB];
};

/* Another vCPU could read the guest's buffer before it is verified, or change it meanwhile. */
static bool read_root_privately(struct root_disk *disk, char *bytes, size_t size, uint64_t offset,
                                struct error *error)
{
    for (size_t done = 0; done < size; done += sizeof disk->private) {
        size_t part = MIN(size - done, sizeof disk->private);
        if (!image_root_read(disk->root, disk->private, part, offset + done, error))
            return false;
        memcpy(bytes + done, disk->private, part);
    }
    return true;
}

static bool read_root(void *context, void *bytes, size_t size, uint64_t offset, struct error *error)
{
    struct root_disk *disk = context;
    /* Guard: private-verification */
    if (disk->bus->started != FIRST_CPU)
        return read_root_privately(disk, bytes, size, offset, error);
    return image_root_read(disk->root, bytes, size, offset, error);
}

struct virtio *disk_new_root(const struct image *image, const struct bus *bus)
{
    struct root_disk *disk = xcalloc(1, sizeof *disk);
    disk->root = image_root_new(image);
    disk->bus = bus;

    struct blk_store store = {.read = read_root, .context = disk};
    return blk_new(MACHINE_ROLE_ROOT, &store, image->manifest.sections[IMAGE_ROOT].size);
}

bool disk_read(int fd, void *bytes, size_t size, uint64_t offset, struct error *error)
{
    char *out = bytes;
    size_t done = 0;
    while (done < size) {
        ssize_t part =
            TEMP_FAILURE_RETRY(pread(fd, out + done, size - done, (off_t)(offset + done)));
        if (part < 0)
            return fail_errno(error, "the host cannot read its file");
        if (part == 0)
            break;
        done += (size_t)part;
    }

    memset(out + done, 0, size - done);
    return true;
}

static bool write_failed(struct error *error)
{
    if (errno == ENOSPC || errno == EDQUOT)
        return fail_errno(error, "the host's disk is full");
    return fail_errno(error, "the host cannot write its file");
}

bool disk_write(int fd, const void *bytes, size_t size, uint64_t offset, struct error *error)
{
    if (!pwrite_all(fd, bytes, size, offset))
        return write_failed(error);
    return true;
}

static bool read_file(void *context, void *bytes, size_t size, uint64_t offset, struct error *error)
{
    const struct disk_file *disk = context;
    return disk_read(disk->fd, bytes, size, offset, error);
}

static bool write_file(void *context, const void *bytes, size_t size, uint64_t offset,
                       struct error *error)
{
    const struct disk_file *disk = context;
    if (disk->before_write) {
        if (!disk->before_write(disk->context, offset, size, error))
            return false;
    }
    return disk_write(disk->fd, bytes, size, offset, error);
}

static bool flush_file(void *context, struct error *error)
{
    const struct disk_file *disk = context;
    if (fdatasync(disk->fd) != 0)
        return write_failed(error);
    return true;
}

struct virtio *disk_new_file(const char *role, int fd, uint64_t size, bool writable)
{
    struct disk_file *disk = xcalloc(1, sizeof *disk);
    disk->fd = fd;

    struct blk_store store = {.read = read_file, .context = disk};
    if (writable)
        store.write = write_file;

    /* Only a raw disk outlives the task, so only there is a flush worth the host's time. */
    if (writable && strcmp(role, MACHINE_ROLE_DISK) == 0)
        store.flush = flush_file;
    return blk_new(role, &store, size);
}

struct disk_file *disk_writable_file(const struct virtio *device)
{
    const struct blk_store *store = blk_store_of(device);
    if (!store || store->write != write_file)
        return NULL;
    return store->context;
}
