/*
 * What all guest code uses. A function that can fail returns a negative errno, as a system call
 * does.
 */
#pragma once

#include <linux/errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/min_max.h"

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int64_t i64;

/* An address in the application. Only mm/user.h and mm/iter.h follow one. */
typedef u64 uaddr;

#define KIB (1UL << 10)
#define MIB (1UL << 20)
#define GIB (1UL << 30)

#define PAGE_SHIFT 12
#define PAGE_SIZE  (1UL << PAGE_SHIFT)

#define ARRAY_COUNT(array) (sizeof(array) / sizeof((array)[0]))

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

#define container_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* `unit` is a power of two. */
static inline u64 align_down(u64 value, u64 unit)
{
    return value & ~(unit - 1);
}

static inline u64 align_up(u64 value, u64 unit)
{
    return align_down(value + unit - 1, unit);
}

/* Reports a bug of the kernel's, and powers off. */
_Noreturn void panic(const char *format, ...) PRINTF_LIKE(1);

#define assert(condition) ((condition) ? (void)0 : panic("%s:%d", __FILE__, __LINE__))
