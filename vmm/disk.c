#include "vmm/disk.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"
#include "devices/blk.h"
#include "guest/abi/machine.h"

struct file_disk {
    int fd;
};

static bool read_root(void *context, void *bytes, size_t size, uint64_t offset, struct error *error)
{
    return image_root_read(context, bytes, size, offset, error);
}

struct virtio *disk_new_root(const struct image *image)
{
    struct blk_store store = {.read = read_root, .context = image_root_new(image)};
    return blk_new(MACHINE_ROLE_ROOT, &store, image->manifest.sections[IMAGE_ROOT].size);
}

static bool read_file(void *context, void *bytes, size_t size, uint64_t offset, struct error *error)
{
    const struct file_disk *disk = context;
    size_t done = 0;
    while (done < size) {
        ssize_t part = pread(disk->fd, (char *)bytes + done, size - done, (off_t)(offset + done));
        if (part < 0 && errno != EINTR)
            return fail_errno(error, "the host cannot read this grant's data");
        if (part == 0)
            break;
        done += (size_t)MAX(part, 0);
    }
    memset((char *)bytes + done, 0, size - done);
    return true;
}

static bool write_failed(struct error *error)
{
    if (errno == ENOSPC || errno == EDQUOT)
        return fail_errno(error, "the host's disk is full");
    return fail_errno(error, "the host cannot write this grant's data");
}

static bool write_file(void *context, const void *bytes, size_t size, uint64_t offset,
                       struct error *error)
{
    const struct file_disk *disk = context;
    return pwrite_all(disk->fd, bytes, size, offset) || write_failed(error);
}

static bool flush_file(void *context, struct error *error)
{
    const struct file_disk *disk = context;
    return fdatasync(disk->fd) == 0 || write_failed(error);
}

struct virtio *disk_new_file(const char *role, int fd, uint64_t size, bool writable)
{
    struct file_disk *disk = xcalloc(1, sizeof *disk);
    disk->fd = fd;
    struct blk_store store = {
        .read = read_file,
        .write = writable ? write_file : NULL,
        .flush = writable && strcmp(role, MACHINE_ROLE_DISK) == 0 ? flush_file : NULL,
        .context = disk,
    };
    return blk_new(role, &store, size);
}
