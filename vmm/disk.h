/* What lies behind the guest's disks. */
#pragma once

#include "devices/virtio.h"
#include "image/image.h"

/* The image's root. Every block is verified before the guest runs again. */
struct virtio *disk_new_root(const struct image *image);

/* A host file or block device. Past the end of a file it reads as zeros. */
struct virtio *disk_new_file(const char *role, int fd, uint64_t size, bool writable);
