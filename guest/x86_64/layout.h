/*
 * Virtual addresses. The application has the low half. The kernel, which also runs in ring 3, has
 * the top slot of the top page table (the only high one that PVM allows), where all of physical
 * memory appears, its own code included.
 */
#pragma once

#define KERNEL_MAP_BASE 0xffffff8000000000

#define USER_BOTTOM  0x10000
#define PIE_BASE     0x555555554000
#define VDSO_ADDRESS 0x7fffffffe000 /* the stack ends here, and shares its page tables */
#define USER_TOP     0x7ffffffff000

/* Kept free above the libraries, where shortcut.c has no choice but to put some of its stubs. */
#define SHORTCUT_REACH 0x48100000

/* The most pages that are invalidated one by one. Past that, reloading CR3 is cheaper. */
#define INVALIDATE_MAX 40

/* Where the clock's parameters sit in the vDSO's one page. */
#define VDSO_CLOCK_OFFSET 0xfc0

/* A thread's kernel stack, with its struct thread and vector state on top. */
#define THREAD_BLOCK_SIZE 0x9000
#define THREAD_STACK_SIZE 0x8000
