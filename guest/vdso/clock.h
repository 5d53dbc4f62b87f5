/* How the cycle counter becomes time. The kernel writes this into the vDSO's page. */
#pragma once

#include <linux/time.h>
#include <stdbool.h>

#include "guest/x86_64/counter.h"

#define CLOCK_SCALE_SHIFT 32

struct clock_parameters {
    uint64_t counter_base;
    uint64_t scale; /* nanoseconds for each count, shifted left by CLOCK_SCALE_SHIFT */
    uint64_t monotonic_base;
    uint64_t wall_offset;
};

static inline uint64_t clock_monotonic(const volatile struct clock_parameters *clock)
{
    unsigned __int128 counts = counter_read() - clock->counter_base;
    return clock->monotonic_base + (uint64_t)(counts * clock->scale >> CLOCK_SCALE_SHIFT);
}

static inline bool clock_is_wall(int id)
{
    return id == CLOCK_REALTIME || id == CLOCK_REALTIME_COARSE || id == CLOCK_TAI;
}

static inline bool clock_is_monotonic(int id)
{
    return id == CLOCK_MONOTONIC || id == CLOCK_MONOTONIC_RAW || id == CLOCK_MONOTONIC_COARSE ||
           id == CLOCK_BOOTTIME;
}
