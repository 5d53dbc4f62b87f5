/* For the little code that runs without the kernel lock: shared variables, and bounded spinning. */
#pragma once

#include "guest/kernel/boot.h"
#include "guest/kernel/cpu.h"
#include "guest/vdso/counter.h"

#define shared_load(place)         __atomic_load_n(place, __ATOMIC_SEQ_CST)
#define shared_store(place, value) __atomic_store_n(place, value, __ATOMIC_SEQ_CST)
#define shared_set(place, bits)    __atomic_fetch_or(place, bits, __ATOMIC_SEQ_CST)
#define shared_clear(place, bits)  __atomic_fetch_and(place, ~(bits), __ATOMIC_SEQ_CST)

/* The clock needs the lock, so this goes by the raw counter. If that jumps, the spin ends early. */
struct spin {
    u64 start;
};

static inline struct spin spin_start(void)
{
    return (struct spin){counter_read()};
}

/* Pauses for a moment, and says whether the spin is still younger than that. */
static inline bool spin_within(const struct spin *spin, u64 microseconds)
{
    cpu_pause();
    return counter_read() - spin->start < microseconds * boot.counter_khz / 1000;
}
