/*
 * Disks. Offsets and sizes are multiples of 512, and a piece is at most MACHINE_DISK_REQUEST_MAX.
 * Nothing here sleeps or allocates, so reclaim may call it. Results are 0 or -EIO.
 */
#pragma once

#include <linux/virtio_blk.h>

#include "guest/drivers/virtio.h"

/* A request takes three descriptors. */
#define DISK_BATCH_MAX (MACHINE_DISK_QUEUE_SIZE / 3)

/* Transfers in one direction, from anywhere on a disk, which share as few exits as they can. */
struct disk_batch {
    struct virtio_device *disk;
    u32 type;
    int error;
    size_t count;
    struct disk_request {
        struct virtio_blk_outhdr header;
        char *bytes;
        u32 size;
        u8 status;
    } requests[DISK_BATCH_MAX];
};

void disk_batch_begin(struct disk_batch *batch, struct virtio_device *disk, bool write);
/* The bytes move at some time before disk_batch_end returns. */
void disk_batch_add(struct disk_batch *batch, u64 offset, void *bytes, size_t size);
int disk_batch_end(struct disk_batch *batch);

/* A batch of one piece. */
int disk_read(struct virtio_device *disk, u64 offset, void *bytes, size_t size);
int disk_write(struct virtio_device *disk, u64 offset, void *bytes, size_t size);

int disk_flush(struct virtio_device *disk);
