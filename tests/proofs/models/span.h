/* The contract of the functions on spans: each leaves some sound span, of the right size. */
#pragma once

#include "tests/proofs/models/chain.h"

static inline void leave_any_span(struct span *span, uint64_t size)
{
    *span = any_span_in(span->pieces, UINT32_MAX);
    ASSUME(span->size == size);
    span->size = size;
}

bool span_take(struct span *span, void *bytes, uint64_t size)
{
    if (size > span->size)
        return false;

    REQUIRE(!bytes || is_writable(bytes, size));
    if (bytes && size > 0)
        __CPROVER_havoc_slice(bytes, size);
    leave_any_span(span, span->size - size);
    return true;
}

bool span_put(struct span *span, const void *bytes, uint64_t size)
{
    REQUIRE(is_readable(bytes, size));
    return span_take(span, NULL, size);
}

void span_truncate(struct span *span, uint64_t size)
{
    leave_any_span(span, MIN(span->size, size));
}
