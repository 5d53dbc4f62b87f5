/* The guest's RAM, as devices reach it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define RAM_PAGE 4096ULL

struct ram {
    uint8_t *host; /* where MACHINE_RAM_BASE is mapped */
    uint64_t size;
    uint64_t *written; /* if not NULL, a bit for each page that ram_range gave out for writing */
};

/*
 * The one way from a guest-physical range to a host pointer: NULL unless all of it is RAM. What it
 * points to is the guest's, so copy a value before checking it.
 */
void *ram_range(const struct ram *ram, uint64_t address, uint64_t size, bool writing);
