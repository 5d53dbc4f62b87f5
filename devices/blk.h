/* virtio-blk (virtio 1.2, section 5.2). A disk is a flat run of sectors: no format is guessed. */
#pragma once

#include "base/error.h"
#include "devices/virtio.h"

/* Where a disk's bytes are. A call that fails ends the task. Ranges are checked beforehand. */
struct blk_store {
    bool (*read)(void *context, void *bytes, size_t size, uint64_t offset, struct error *error);
    /* NULL on a read-only disk. */
    bool (*write)(void *context, const void *bytes, size_t size, uint64_t offset,
                  struct error *error);
    /* NULL if nothing written outlives the task. */
    bool (*flush)(void *context, struct error *error);
    void *context;
};

struct virtio *blk_new(const char *role, const struct blk_store *store, uint64_t size);

/* NULL if the device is not a disk. */
const struct blk_store *blk_store_of(const struct virtio *device);
