/* Reading ahead from one small file to those that follow it on a grant's disk, or on a spill disk.
 */
#pragma once

#include "guest/drivers/virtio.h"

/* A file of more pages than this is left to its own read-ahead. */
#define SMALL_FILE_PAGES 16UL

/*
 * Copies the page at `offset` of the disk, if it has been read ahead or is worth a read that goes
 * further. Otherwise it returns false, and the caller reads. It never causes reclaim.
 */
bool read_ahead_copy(struct virtio_device *disk, u64 offset, void *page);

/* The disk may no longer hold what has been read of it. */
void read_ahead_forget(const struct virtio_device *disk);
