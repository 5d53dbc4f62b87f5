#include "devices/ram.h"

#include <stddef.h>

#include "guest/abi/machine.h"

void *ram_range(const struct ram *ram, uint64_t address, uint64_t size, bool writing)
{
    uint64_t offset = address - MACHINE_RAM_BASE;
    if (address < MACHINE_RAM_BASE || offset > ram->size || size > ram->size - offset)
        return NULL;
    if (writing && ram->written)
        for (uint64_t page = offset / RAM_PAGE; page * RAM_PAGE < offset + size; page++)
            page_set_add(ram->written, page);
    return ram->host + offset;
}
