/*
 * The instructions that reading the time takes. The CPU's header defines:
 *
 *   counter_read()              the cycle counter
 *   counter_fence()             makes the next reading wait for the instructions before it
 *   counter_ask_kernel(id, t)   the system call clock_gettime, for use in the vDSO
 */
#pragma once

#if defined(__x86_64__)
#include "guest/x86_64/counter.h"
#else
#error "the guest kernel has no cycle counter for this CPU"
#endif
