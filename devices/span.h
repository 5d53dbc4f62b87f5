/* A run of bytes that lies in pieces, as a descriptor chain's does. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/uio.h>

struct span {
    struct iovec *pieces; /* none is empty */
    int count;
    uint64_t size;
};

/* Each wants a `size` of at most span->size. */
void span_skip(struct span *span, uint64_t size);
void span_truncate(struct span *span, uint64_t size);

/* These copy out of or into the front, and skip it. False, with nothing done, if it is too short.
 */
bool span_take(struct span *span, void *bytes, uint64_t size);
bool span_put(struct span *span, const void *bytes, uint64_t size);
