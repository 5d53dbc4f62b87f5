/*
 * memcpy and its relatives, which check their ranges and then give arbitrary bytes. That covers
 * whatever the source holds, even if it changes during the copy.
 */
#pragma once

#include <string.h>

#include "tests/proofs/proof.h"

static inline void fill_with_anything(void *bytes, size_t size)
{
    REQUIRE(is_writable(bytes, size));
    if (size > 0)
        __CPROVER_havoc_slice(bytes, size);
}

void *memcpy(void *to, const void *from, size_t size)
{
    REQUIRE(is_readable(from, size));
    fill_with_anything(to, size);
    return to;
}

int memcmp(const void *a, const void *b, size_t size)
{
    REQUIRE(is_readable(a, size) && is_readable(b, size));
    return ANY(int);
}
