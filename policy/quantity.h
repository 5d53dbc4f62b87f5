/* Sizes, durations, rates and shares as people write them, in specs and in options. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* No quantity is larger, so that every JSON reader holds it exactly. */
#define QUANTITY_MAX (1ULL << 53)

struct quantity_text {
    char text[32];
};

/*
 *   in_bytes    "256M", "256 MiB", "256mb" and "0.25G" are all 2^28. Only "0" needs no unit.
 *   in_ms       "500ms", "1.5s", "10 min", "1h30m", "2d"
 *   in_rate     a size and "/s", as in "50MiB/s"
 *   in_percent  a whole number and "%"
 *   in_count    a whole number
 */
extern const struct measure in_bytes, in_ms, in_rate, in_percent, in_count;

bool quantity_parse(const struct measure *measure, const char *text, uint64_t *value,
                    struct error *error);

/* In the largest unit that is exact, such as "512MiB" and "90s". quantity_parse reads it back. */
struct quantity_text quantity_format(const struct measure *measure, uint64_t value);
