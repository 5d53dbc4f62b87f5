#include "vmm/disk.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"
#include "devices/blk.h"
#include "guest/abi/machine.h"

static bool read_root(void *context, void *bytes, size_t size, uint64_t offset, struct error *error)
{
    return image_root_read(context, bytes, size, offset, error);
}

struct virtio *disk_new_root(const struct image *image)
{
    struct blk_store store = {.read = read_root, .context = image_root_new(image)};
    return blk_new(MACHINE_ROLE_ROOT, &store, image->manifest.sections[IMAGE_ROOT].size);
}

bool disk_read(int fd, void *bytes, size_t size, uint64_t offset, struct error *error)
{
    size_t done = 0;
    while (done < size) {
        ssize_t part = pread(fd, (char *)bytes + done, size - done, (off_t)(offset + done));
        if (part < 0 && errno != EINTR)
            return fail_errno(error, "the host cannot read its file");
        if (part == 0)
            break;
        done += (size_t)MAX(part, 0);
    }
    memset((char *)bytes + done, 0, size - done);
    return true;
}

static bool write_failed(struct error *error)
{
    bool full = errno == ENOSPC || errno == EDQUOT;
    return fail_errno(error, full ? "the host's disk is full" : "the host cannot write its file");
}

bool disk_write(int fd, const void *bytes, size_t size, uint64_t offset, struct error *error)
{
    return pwrite_all(fd, bytes, size, offset) || write_failed(error);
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
    return (!disk->before_write || disk->before_write(disk->context, offset, size, error)) &&
           disk_write(disk->fd, bytes, size, offset, error);
}

static bool flush_file(void *context, struct error *error)
{
    const struct disk_file *disk = context;
    return fdatasync(disk->fd) == 0 || write_failed(error);
}

struct virtio *disk_new_file(const char *role, int fd, uint64_t size, bool writable)
{
    struct disk_file *disk = xcalloc(1, sizeof *disk);
    disk->fd = fd;
    struct blk_store store = {
        .read = read_file,
        .write = writable ? write_file : NULL,
        .flush = writable && strcmp(role, MACHINE_ROLE_DISK) == 0 ? flush_file : NULL,
        .context = disk,
    };
    return blk_new(role, &store, size);
}

struct disk_file *disk_writable_file(const struct virtio *device)
{
    const struct blk_store *store = blk_store_of(device);
    return store && store->write ? store->context : NULL;
}
