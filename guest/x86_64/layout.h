/*
 * Virtual addresses. The application has the low half. The kernel, which also runs in ring 3, has
 * the top slot of the top page table (the only high one that PVM allows), where all of physical
 * memory appears, its own code included.
 */
#pragma once

#define KERNEL_MAP_BASE 0xffffff8000000000

#define USER_BOTTOM 0x10000
#define PIE_BASE    0x555555554000
#define MMAP_TOP    0x7fffbfe00000 /* leaves the stack 1 GiB, and shares page tables with it */
#define USER_TOP    0x7ffffffff000

#define KERNEL_STACK_SIZE 0x8000
