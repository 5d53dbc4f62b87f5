/* Loading a guest kernel, which may be hostile, from an ELF file in memory. */
#pragma once

#include <stddef.h>

#include "base/error.h"
#include "guest/abi/boot.h"

struct kernel {
    uint64_t entry;
    uint64_t end; /* the guest-physical address after its last byte */
    struct boot_note note;
};

/* `ram` is `ram_size` bytes of zeros, which the guest sees at MACHINE_RAM_BASE. */
bool kernel_load(struct kernel *kernel, const void *file, size_t file_size, uint8_t *ram,
                 uint64_t ram_size, struct error *error);
