/* The words in which harnesses are written. See docs/proofs.md. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* CBMC has these built in. Only other tools that read a harness need to be told of them. */
#ifndef __CPROVER__
void __CPROVER_assume(bool condition);
void __CPROVER_assert(bool condition, const char *what);
void *__CPROVER_allocate(size_t size, bool zeroed);
void __CPROVER_havoc_slice(void *bytes, size_t size);
void __CPROVER_havoc_object(void *object);
bool __CPROVER_r_ok(const void *bytes, size_t size);
bool __CPROVER_w_ok(const void *bytes, size_t size);
bool __CPROVER_same_object(const void *a, const void *b);
size_t __CPROVER_POINTER_OFFSET(const void *pointer);
size_t __CPROVER_OBJECT_SIZE(const void *pointer);
#endif

/* To CBMC a variable that was never set holds every value at once. */
#define ANY(type)                                                                                  \
    ({                                                                                             \
        type any_value;                                                                            \
        any_value;                                                                                 \
    })

#define ASSUME(condition) __CPROVER_assume(condition)

/* Some run must get here, which shows that the assumptions leave room for it. */
#define PROBE(what) __CPROVER_assert(0, "probe " what)

/* A part of a theorem. It holds in every run that gets here, and some run does. */
#define CLAIM(condition, what)                                                                     \
    do {                                                                                           \
        PROBE(what);                                                                               \
        __CPROVER_assert(condition, what);                                                         \
    } while (0)

/* What a contract or a model asks of its caller. */
#define REQUIRE(condition) __CPROVER_assert(condition, "a caller must keep to: " #condition)

/* No count of bytes, exits or nanoseconds starts above this: 146 years, or 4 EiB. */
#define COUNT_MAX (1ULL << 62)

static inline bool any_bool(void)
{
    return ANY(uint8_t) & 1;
}

/* The mask excludes nothing more. It tells the solver early which bits are zero. */
static inline uint64_t any_up_to(uint64_t most)
{
    uint64_t mask = most | most >> 1;
    mask |= mask >> 2;
    mask |= mask >> 4;
    mask |= mask >> 8;
    mask |= mask >> 16;
    mask |= mask >> 32;

    uint64_t number = ANY(uint64_t) & mask;
    ASSUME(number <= most);
    return number;
}

static inline uint64_t any_between(uint64_t least, uint64_t most)
{
    uint64_t number = any_up_to(most);
    ASSUME(number >= least);
    return number;
}

/* An object of exactly that size, so that a step past its end is seen. */
#define any_bytes(size) __CPROVER_allocate(size, false)

#define is_readable(bytes, size) ((size) == 0 || __CPROVER_r_ok(bytes, size))
#define is_writable(bytes, size) ((size) == 0 || __CPROVER_w_ok(bytes, size))
