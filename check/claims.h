/* The seven claims, and the attempts to falsify each. docs/check.md describes them. */
#pragma once

#include "check/lab.h"

/* From best to worst. A claim gets the worst verdict of its attempts. */
enum verdict {
    VERDICT_NOT_TRIED, /* it is on a client that cannot run on this host, and counts for nothing */
    VERDICT_HOLDS,
    VERDICT_BACKEND, /* cordon does its part, and this host's KVM is not hardware */
    VERDICT_BROKEN,  /* or the attempt could not be made: only evidence makes a claim hold */
};

struct attempt {
    const char *id;
    const char *text;
    /* Appends what it saw to `evidence`, as one line. */
    enum verdict (*make)(struct lab *lab, const struct attempt *attempt, struct buffer *evidence);
    /* For a function that serves several attempts: what to try, and what cordon must say. */
    const char *what, *expected;
};

struct claim {
    const char *title;
    const struct attempt *attempts;
    size_t count;
};

extern const struct claim claim_boundary, claim_authority, claim_size, claim_image, claim_limits,
    claim_leftovers, claim_configuration;

static inline enum verdict holds_if(bool condition)
{
    return condition ? VERDICT_HOLDS : VERDICT_BROKEN;
}

/* Holds if the task printed nothing, and cordon ended with 125 and a message that has `reason`. */
enum verdict claim_expect_stop(struct lab *lab, const char *const *words, const char *reason,
                               struct buffer *evidence);
