/* Small things that all host code uses. */
#pragma once

#include "base/min_max.h"

#define ARRAY_COUNT(array)   (sizeof(array) / sizeof((array)[0]))
#define ROUND_UP(size, unit) (((size) + (unit)-1) / (unit) * (unit))

#define KIB (1ULL << 10)
#define MIB (1ULL << 20)
#define GIB (1ULL << 30)

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/*
 * Calls `release` with a variable's address when it goes out of scope, so that no path leaks it.
 * See buffer_free, close_fd and free_text; jansson's json_auto_t does the same for JSON.
 */
#define CLEANUP(release) __attribute__((cleanup(release), unused))
