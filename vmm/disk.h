/* What lies behind the guest's disks. */
#pragma once

#include "devices/bus.h"
#include "image/image.h"

/* The image's root. No vCPU sees a block before it is verified. */
struct virtio *disk_new_root(const struct image *image, const struct bus *bus);

/* A host file or block device. Past the end of a file it reads as zeros. */
struct disk_file {
    int fd;
    /* If set, it is told of each write beforehand. */
    bool (*before_write)(void *context, uint64_t offset, size_t size, struct error *error);
    void *context;
};

struct virtio *disk_new_file(const char *role, int fd, uint64_t size, bool writable);

/* NULL unless the device is a disk that the guest can write. */
struct disk_file *disk_writable_file(const struct virtio *device);

bool disk_read(int fd, void *bytes, size_t size, uint64_t offset, struct error *error);
bool disk_write(int fd, const void *bytes, size_t size, uint64_t offset, struct error *error);
