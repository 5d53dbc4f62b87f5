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
