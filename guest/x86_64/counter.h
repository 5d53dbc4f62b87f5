#pragma once

#include <stdint.h>

/* The CPU's cycle counter. */
static inline uint64_t counter_read(void)
{
    return __builtin_ia32_rdtsc();
}
