/* What the host handed over in the device tree; see guest/abi/machine.h. */
#pragma once

#include "guest/lib/types.h"

/* NUL-terminated strings, end to end. */
struct strings {
    const char *data;
    size_t size;
};

#define BOOT_GROUPS_MAX 64

/* Who the first program runs as, and who owns what is in the grants. */
struct boot_user {
    u32 id;
    u32 groups[BOOT_GROUPS_MAX]; /* its own comes first */
    unsigned group_count;        /* 0 for plain root */
    const char *home;
};

struct boot {
    const void *device_tree;
    u64 first_free, ram_end;
    unsigned cpus;
    u64 counter_khz, wall_ns;
    const u8 *seed;
    struct machine_resume *resume; /* NULL without checkpoints */
    const char *program, *workdir;
    struct strings args, env;
    struct boot_user user;
    bool spawn, trace;
    const char *ca; /* PEM; NULL without a network */
};

extern struct boot boot;

void boot_read(const void *device_tree);
/* Fills virtio_devices, once there is a heap. */
void boot_add_devices(void);

#define HOST_NAME      "cordon"
#define KERNEL_RELEASE "6.1.0-cordon"
#define KERNEL_VERSION "#1 cordon"
