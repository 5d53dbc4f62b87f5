/*
 * A machine apart from its memory and disks: the CPU, the timer and the devices. It is plain data
 * and any bytes are safe to restore, so it goes into a file as it is.
 */
#pragma once

#include "vmm/cpu.h"
#include "vmm/machine.h"

struct device_snapshot {
    struct virtio_registers registers;
    uint16_t finished[VIRTIO_QUEUES_MAX];
    uint32_t generation;
};

struct snapshot {
    struct cpu_state cpu;
    uint32_t waiting, unmasked;
    struct device_snapshot devices[];
};

size_t snapshot_size(const struct machine *machine);

/* Allocates it. NULL on failure. */
struct snapshot *snapshot_take(struct machine *machine, struct error *error);

/* Comes after memory is back. The guest may not run until snapshot_announce. */
bool snapshot_restore(struct machine *machine, const struct snapshot *snapshot,
                      struct error *error);

/*
 * If there is news, gives it to the guest with a fresh seed, the time and its disks' sizes, and
 * wakes it. The requests that were in flight are served again.
 */
void snapshot_announce(struct machine *machine);
