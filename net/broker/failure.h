/* Why a request got no answer from its server, or not a whole one. */
#pragma once

#include <errno.h>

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

/* All are false, for `return deny(...)`. */
#define deny(failure, ...)    (failure_set(failure, FAILURE_DENIED, NULL, __VA_ARGS__), false)
#define give_up(failure, ...) give_up_for(0, failure, __VA_ARGS__)
/* `cause` is an errno, of which only ETIMEDOUT matters. */
#define give_up_for(cause, failure, ...)                                                           \
    (failure_set(failure, (cause) == ETIMEDOUT ? FAILURE_TIMEOUT : FAILURE_UPSTREAM, NULL,         \
                 __VA_ARGS__),                                                                     \
     false)
#define exceed(failure, limit, ...)                                                                \
    (failure_set(failure, FAILURE_DENIED, limit, __VA_ARGS__), false)
