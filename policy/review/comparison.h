/*
 * What the parts of `diff` share. Throughout, `was` is a part of the old table, and `now` the part
 * of the new one that stands for it.
 */
#pragma once

#include <string.h>

#include "policy/review/describe.h"

struct comparison {
    struct buffer *out;
    const struct table *old, *new;

    /* For each new network grant, the old one that covers its endpoint, or NULL. */
    const struct grant *match[TABLE_GRANTS_MAX];
    uint64_t matched; /* the set of those old grants */
};

/* Reports one thing that the new table allows and the old one does not. */
#define widen(comparison, ...) describe_line((comparison)->out, 2, __VA_ARGS__)

/* Either may be NULL. */
static inline bool same_text(const char *a, const char *b)
{
    if (!a || !b)
        return a == b;
    return strcmp(a, b) == 0;
}

/* For a bound of which 0 is none. */
static inline bool is_looser(uint64_t was, uint64_t now)
{
    return was && (!now || now > was);
}
