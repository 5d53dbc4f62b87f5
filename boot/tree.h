/* The device tree, which guest/abi/machine.h describes. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* NUL-terminated strings, end to end. */
struct tree_strings {
    const char *data;
    size_t size;
};

struct tree_task {
    const char *program, *workdir;
    const char *ca; /* or "" */
    struct tree_strings args, env;
    bool spawn, trace, terminal_input;
};

struct tree_device {
    const char *role;
    const char *path;      /* or NULL */
    const char *size_name; /* the property that holds `size`, or NULL */
    uint64_t size;
    bool read_only, terminal, terminal_input;
    size_t queue_count;
    uint64_t queues[2][4];
};

struct tree {
    const struct tree_task *task;
    uint64_t address;     /* where the guest finds the tree; the first free page follows it */
    uint64_t resume_page; /* or 0 */
    uint64_t ram_size;
    uint64_t counter_khz, wall_ns;
    uint8_t seed[32];
    const struct tree_device *devices;
    size_t device_count;
};

/* Writes the tree into `room` bytes at `out`, and sets `*free_address`. */
bool tree_build(const struct tree *tree, void *out, size_t room, uint64_t *free_address,
                struct error *error);
