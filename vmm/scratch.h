/*
 * The scratch disk, to which the guest spills what no grant's disk takes.
 *
 * Most tasks never do, so the disk starts with no file behind it. At the guest's first request the
 * monitor says MESSAGE_NEEDS_SCRATCH, and the guest stands still until the launcher has sent one.
 * The disk's size is the limit. The guest chooses nothing but the moment, and that only once.
 */
#pragma once

#include "devices/bus.h"

/* The descriptors of a MESSAGE_SCRATCH. It has none if the launcher could not make the files. */
enum {
    SCRATCH_DISK_FILE,
    SCRATCH_OVERFLOW_FILE, /* only for a stepped task: see history.c */
    SCRATCH_FILES
};

struct scratch {
    struct virtio *device; /* NULL in a guest that was saved before there were scratch disks */
    int overflow_fd;       /* or -1 */
    bool was_asked_for;
};

/* Adds the disk to the bus, as its last device. */
void scratch_add(struct scratch *scratch, struct bus *bus, uint64_t size);

/* Whether the guest must stand still for want of the file. The first time, it asks the launcher. */
bool scratch_is_awaited(struct scratch *scratch);

/* Takes the descriptors of a MESSAGE_SCRATCH. With none, every request fails from now on. */
void scratch_attach(struct scratch *scratch, const int *fds, size_t count);
