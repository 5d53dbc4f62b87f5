/* Sizes and durations as people write them, in specs and in options. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* No quantity is larger, so that every JSON reader holds it exactly. */
#define QUANTITY_MAX (1ULL << 53)

struct quantity_text {
    char text[32];
};

/* "256M", "256 MiB", "256mb" and "0.25G" are all 2^28. A number needs its unit, B included. */
bool size_parse(const char *text, uint64_t *bytes, struct error *error);
/* "500ms", "1.5s", "10 min", "1h30m", "2d". A number needs its unit. */
bool duration_parse(const char *text, uint64_t *ms, struct error *error);

/* The largest unit that is exact, such as "512MiB" and "90s". The parsers read these back. */
struct quantity_text size_format(uint64_t bytes);
struct quantity_text duration_format(uint64_t ms);
