/*
 * The contract of clock_ns: the monotonic clock never goes back, and the others read anything.
 *
 * Contract: clock_ns
 */
#pragma once

#include "base/clock.h"
#include "tests/proofs/proof.h"

static uint64_t latest_time;

uint64_t contract_clock_ns(clockid_t clock)
{
    if (clock != CLOCK_MONOTONIC)
        return any_up_to(COUNT_MAX - 1);

    latest_time = any_between(latest_time, COUNT_MAX - 1);
    return latest_time;
}
