/*
 * The guest's memory, with nothing known of its content.
 *
 * An atomic load, a volatile load and a copy each give a fresh arbitrary value, so the guest may
 * change any byte between any two reads. The runner fails a proof that reads it in any other way.
 *
 * Each range that ram_range gives out is an object of its own, of just that size. So code is held
 * to the range that it asked for, which is more than to stay in RAM.
 */
#pragma once

#include "devices/ram.h"
#include "guest/abi/machine.h"
#include "tests/proofs/proof.h"

static inline void *guest_bytes(uint64_t size)
{
    return any_bytes(size);
}

#define __atomic_load_n(place, order)                                                              \
    ({                                                                                             \
        REQUIRE(is_readable(place, sizeof *(place)));                                              \
        ANY(typeof(*(place)));                                                                     \
    })

#define __atomic_store_n(place, value, order) (*(place) = (value))
#define __atomic_thread_fence(order)          (void)0
