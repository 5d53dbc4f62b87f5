/*
 * A machine apart from its memory and disks: the vCPUs, their timers and the devices. From `first`
 * on it is plain data and any bytes are safe to restore, so that part goes into a file as it is.
 */
#pragma once

#include "vmm/cpu.h"
#include "vmm/machine.h"

struct device_snapshot {
    struct virtio_registers registers;
    uint16_t finished[VIRTIO_QUEUES_MAX];
    uint32_t generation;
};

struct cpu_snapshot {
    struct cpu_state state;
    uint32_t waiting, unmasked;
};

struct snapshot {
    uint64_t started; /* the set of vCPUs that it holds */
    struct cpu_snapshot first;
    struct device_snapshot devices[]; /* and then a struct cpu_snapshot for each further vCPU */
};

/* Of the part from `first` on. */
size_t snapshot_size(const struct machine *machine, uint64_t started);

/* Allocates room for one. */
struct snapshot *snapshot_new(const struct machine *machine, uint64_t started);

/* Allocates it. NULL on failure. */
struct snapshot *snapshot_take(struct machine *machine, struct error *error);

/* Comes after memory is back. The guest may not run until snapshot_announce. */
bool snapshot_restore(struct machine *machine, struct snapshot *snapshot, struct error *error);

/*
 * If there is news, gives it to the guest with a fresh seed, the time and its disks' sizes, and
 * wakes every vCPU. The requests that were in flight are served again.
 */
void snapshot_announce(struct machine *machine);
