/* What the host handed over in the device tree; see guest/abi/machine.h. */
#pragma once

#include "guest/lib/types.h"

/* NUL-terminated strings, end to end. */
struct strings {
    const char *data;
    size_t size;
};

struct boot {
    const void *device_tree;
    u64 first_free, ram_end;
    u64 counter_khz, wall_ns;
    const u8 *seed;
    struct machine_resume *resume; /* NULL without checkpoints */
    const char *program, *workdir;
    struct strings args, env;
    bool spawn, trace;
    const char *ca; /* PEM, `ca_size` bytes; NULL without a network */
    size_t ca_size;
};

extern struct boot boot;

void boot_read(const void *device_tree);
/* Fills virtio_devices, once there is a heap. */
void boot_add_devices(void);

#define HOST_NAME      "cordon"
#define KERNEL_RELEASE "6.1.0-cordon"
#define KERNEL_VERSION "#1 cordon"
