/* Allocation and random bytes, which either succeed or end the process. */
#include "tests/proofs/models/libc.h"

#include "base/alloc.c"

static bool has_random_bytes;

void end_process(const char *reason)
{
    ASSUME(false);
}

void *calloc(size_t count, size_t size)
{
    REQUIRE(count > 0 && size > 0);
    return any_bool() ? any_bytes(count * size) : NULL;
}

void *reallocarray(void *old, size_t count, size_t size)
{
    return calloc(count, size);
}

void *mmap(void *place, size_t size, int protection, int flags, int fd, off_t offset)
{
    REQUIRE(!(flags & MAP_FIXED) || is_writable(place, size));
    if (any_bool())
        return MAP_FAILED;
    return place ? place : any_bytes(size);
}

ssize_t getrandom(void *bytes, size_t size, unsigned flags)
{
    ssize_t filled = any_transfer(size);
    has_random_bytes = filled == (ssize_t)size;
    return filled;
}

/*
 * No caller sees a failure.
 *
 * Without: `if (!memory)`
 * Without: `if (getrandom(bytes, size, 0) != (ssize_t)size)`
 */
void prove_no_failure_returns(void)
{
    size_t count = ANY(uint32_t);
    char seed[32];

    CLAIM(xcalloc(count, 8) != NULL, "new memory is there");
    CLAIM(xreallocarray(NULL, count, 8) != NULL, "so is memory that grows");
    CLAIM(xmap_stack(MIB) != MAP_FAILED, "so is a stack");
    random_fill(seed, sizeof seed);
    CLAIM(has_random_bytes, "so are all the random bytes");
}
