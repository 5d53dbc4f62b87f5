/* Time, as 64 bits of nanoseconds. */
#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_MS     1000000ULL
#define NS_PER_SECOND 1000000000ULL

/* The CPU clock of a process that is gone reads 0. */
static inline uint64_t clock_ns(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

static inline struct timespec timespec_from_ns(uint64_t ns)
{
    return (struct timespec){(time_t)(ns / NS_PER_SECOND), (long)(ns % NS_PER_SECOND)};
}
