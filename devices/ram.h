/* The guest's RAM, as devices reach it. */
#pragma once

#include <stdbool.h>

#include "devices/page_set.h"

#define RAM_PAGE 4096ULL

struct ram {
    uint8_t *host; /* where MACHINE_RAM_BASE is mapped */
    uint64_t size;
    struct page_set *written; /* if not NULL, gets each page that is given out for writing */
};

/*
 * The one way from a guest-physical range to a host pointer: NULL unless all of it is RAM. What it
 * points to is the guest's, so copy a value before checking it.
 */
void *ram_range(const struct ram *ram, uint64_t address, uint64_t size, bool writing);
