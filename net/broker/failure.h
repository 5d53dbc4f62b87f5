/* Why a request got no answer from its server, or not a whole one. */
#pragma once

#include "base/error.h"

enum failure_kind {
    FAILURE_NONE,
    FAILURE_DENIED,
    FAILURE_UPSTREAM,
    FAILURE_TIMEOUT,
};

/* Only the first is kept, since later ones are its effects. */
struct failure {
    enum failure_kind kind;
    const char *limit; /* the name of the limit that is the reason, or NULL */
    struct error reason;
};

void failure_set(struct failure *failure, enum failure_kind kind, const char *limit,
                 const char *format, ...) PRINTF_LIKE(4);

/* FAILURE_TIMEOUT for ETIMEDOUT, and FAILURE_UPSTREAM for any other cause. */
enum failure_kind failure_kind_of(int cause);

/* All are false, for `return deny(...)`. */
#define fail_as(failure, kind, ...) (failure_set(failure, kind, NULL, __VA_ARGS__), false)
#define deny(failure, ...)          fail_as(failure, FAILURE_DENIED, __VA_ARGS__)
#define give_up(failure, ...)       fail_as(failure, FAILURE_UPSTREAM, __VA_ARGS__)
#define exceed(failure, limit, ...)                                                                \
    (failure_set(failure, FAILURE_DENIED, limit, __VA_ARGS__), false)
