/* Sizes, durations, rates and shares as people write them, in specs and in options. */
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
/* A size and "/s", as in "50MiB/s". */
bool rate_parse(const char *text, uint64_t *bytes_a_second, struct error *error);
/* A whole percentage, as in "50%". */
bool share_parse(const char *text, uint64_t *percent, struct error *error);

/* The largest unit that is exact, such as "512MiB" and "90s". The parsers read these back. */
struct quantity_text size_format(uint64_t bytes);
struct quantity_text duration_format(uint64_t ms);
struct quantity_text rate_format(uint64_t bytes_a_second);
struct quantity_text share_format(uint64_t percent);
struct quantity_text count_format(uint64_t count);

typedef bool quantity_parser(const char *text, uint64_t *value, struct error *error);
typedef struct quantity_text quantity_formatter(uint64_t value);
