/* errno, and the functions of the C library that nearly every file calls. */
#pragma once

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "tests/proofs/proof.h"

static int errno_value;

int *__errno_location(void)
{
    return &errno_value;
}

char *strerror(int number)
{
    return "a cause";
}

/* A system call fails, for any cause. Only once in a proof may the cause be "try again". */
static inline int any_failure(void)
{
    static bool has_asked_to_retry;
    errno = (int)any_between(1, 255);
    if (errno == EINTR || errno == EAGAIN || errno == ECONNRESET) {
        ASSUME(!has_asked_to_retry);
        has_asked_to_retry = true;
    }
    return -1;
}

static inline int any_status(void)
{
    return any_bool() ? 0 : any_failure();
}

/* What a read or a write of `size` bytes returns. Only once in a proof may it move just a part. */
static inline ssize_t any_transfer(size_t size)
{
    static bool has_been_short;
    if (any_bool())
        return any_failure();
    if (has_been_short)
        return (ssize_t)size;

    size_t moved = any_up_to(size);
    has_been_short = moved < size;
    return (ssize_t)moved;
}
