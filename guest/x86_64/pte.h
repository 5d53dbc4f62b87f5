/*
 * Page table entries. Accessed and Dirty are always preset: under shadow paging KVM then maps
 * neighbouring pages on one fault, and takes no second fault on the first write.
 */
#pragma once

#define PTE_PRESENT    0x001
#define PTE_WRITE      0x002
#define PTE_USER       0x004
#define PTE_ACCESSED   0x020
#define PTE_DIRTY      0x040
#define PTE_HUGE       0x080
#define PTE_FILE       0x200 /* ours: the page belongs to a file, not to the address space */
#define PTE_ADDRESS    0x000ffffffffff000
#define PTE_NO_EXECUTE 0x8000000000000000

#define PTE_ALWAYS (PTE_USER | PTE_ACCESSED | PTE_DIRTY)
#define PTE_TABLE  (PTE_ALWAYS | PTE_PRESENT | PTE_WRITE)

#define TABLE_ENTRIES 512

#ifndef __ASSEMBLER__
#include <linux/mman.h>

#include "guest/mm/page.h"

/* guest/mm/pte.h describes these. */

static inline u64 entry_make(const void *page, unsigned protection)
{
    u64 entry = physical_address(page) | PTE_ALWAYS;
    if (protection)
        entry |= PTE_PRESENT;
    if (protection & PROT_WRITE)
        entry |= PTE_WRITE;
    if (!(protection & PROT_EXEC))
        entry |= PTE_NO_EXECUTE;
    return entry;
}

static inline void *entry_page(u64 entry)
{
    return kernel_address(entry & PTE_ADDRESS);
}

static inline bool entry_is_present(u64 entry)
{
    return entry & PTE_PRESENT;
}

static inline bool entry_is_writable(u64 entry)
{
    return entry & PTE_WRITE;
}

static inline u64 entry_without_write(u64 entry)
{
    return entry & ~(u64)PTE_WRITE;
}

static inline u64 entry_of_file(u64 entry)
{
    return entry | PTE_FILE;
}

static inline bool entry_is_file(u64 entry)
{
    return entry & PTE_FILE;
}
#endif
