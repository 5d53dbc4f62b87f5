/* Times in nanoseconds. This is the contract in models/clock.h. */
#include "tests/proofs/proof.h"

#include "base/clock.h"

int clock_gettime(clockid_t clock, struct timespec *now)
{
    if (any_bool())
        return -1;
    *now = (struct timespec){ANY(uint32_t), (long)any_up_to(NS_PER_SECOND - 1)};
    return 0;
}

/*
 * Until the year 2106 a reading can be added to another, and any time makes a valid timeout.
 *
 * Mutant: `(long)(ns % NS_PER_SECOND)` -> `(long)ns`
 */
void prove_times(void)
{
    CLAIM(clock_ns(ANY(clockid_t)) < COUNT_MAX, "a reading is below 2^62");

    struct timespec timeout = timespec_from_ns(ANY(uint64_t));
    CLAIM(timeout.tv_nsec >= 0 && timeout.tv_nsec < 1000000000, "a timeout is valid");
}
