/* The device tree, which guest/abi/machine.h describes. */
#pragma once

#include "base/error.h"
#include "devices/bus.h"

struct tree {
    const char *program, *workdir;
    const char *user;       /* or "" */
    const char *ca;         /* or "" */
    struct iovec args, env; /* NUL-terminated strings, end to end */
    bool spawn, trace, terminal_input;
    uint64_t resume_page; /* its address, or 0 */
    uint64_t counter_khz;
};

/*
 * Writes the tree at `address`, within the first MACHINE_RAM_EAGER bytes of RAM. Returns the
 * address of the first page after it, or 0 on failure.
 */
uint64_t tree_build(const struct tree *tree, const struct bus *bus, uint64_t address,
                    struct error *error);
