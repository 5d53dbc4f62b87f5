/*
 * How the CPU's cycle counter becomes time. The kernel keeps these parameters in the vDSO's page,
 * where programs read them too.
 *
 * The counter is trusted only for a short while. When the host is suspended it may stop, run on or
 * start again from zero, and after a restore it may be another machine's. So the parameters are a
 * lease: once the counter has left the lease's range, in either direction, the kernel asks the host
 * for the time and writes new ones.
 */
#pragma once

#include <linux/time.h>
#include <stdbool.h>
#include <stdint.h>

#define CLOCK_SCALE_SHIFT 32

enum counter_readers {
    READERS_ONE,
    READERS_SEVERAL, /* a reading must not be taken ahead of the instructions before it */
    READERS_SKEWED,  /* the vCPUs' counters disagree, so only the kernel can tell the time */
};

struct clock_parameters {
    uint64_t sequence; /* odd while the kernel writes the rest, and changed once it has */
    uint64_t counter_base;
    uint64_t lease; /* how many counts from counter_base these parameters hold for */
    uint64_t scale; /* nanoseconds for each count, shifted left by CLOCK_SCALE_SHIFT */
    uint64_t monotonic_base;
    uint64_t wall_offset;
    uint64_t readers;

    /* For getcpu. Each vCPU finds its own number at this one address. */
    const volatile uint32_t *vcpu_number;
};

/* The monotonic time at `counts` past counter_base, which is at most the lease. */
static inline uint64_t clock_after(const volatile struct clock_parameters *clock, uint64_t counts)
{
    return clock->monotonic_base + (counts * clock->scale >> CLOCK_SCALE_SHIFT);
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
