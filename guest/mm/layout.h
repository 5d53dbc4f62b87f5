/*
 * Where things lie in virtual memory. The CPU's header defines:
 *
 *   KERNEL_MAP_BASE        where all of physical memory appears to the kernel
 *   USER_BOTTOM, USER_TOP  the application's addresses
 *   PIE_BASE               where a position-independent program is loaded
 *   VDSO_ADDRESS           the vDSO's page, and the top of the first stack
 *   VDSO_CLOCK_OFFSET      the clock's parameters, within that page
 *   SHORTCUT_REACH         room to leave free above the libraries
 *   THREAD_BLOCK_SIZE      a thread's kernel memory, of which THREAD_STACK_SIZE is its stack
 *
 * Linker scripts include this too, so it holds nothing but macros.
 */
#pragma once

#if defined(__x86_64__)
#include "guest/x86_64/layout.h"
#else
#error "the guest kernel has no memory layout for this CPU"
#endif
