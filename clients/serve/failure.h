/* Why a request was not served: an HTTP status, and a sentence that the client shows. */
#pragma once

#include "base/error.h"

enum {
    FAILURE_BAD_REQUEST = 400,
    FAILURE_NO_KEY = 401,
    FAILURE_FORBIDDEN = 403,
    FAILURE_NOT_FOUND = 404,
    FAILURE_CONFLICT = 409,
    FAILURE_TOO_LARGE = 413,
    FAILURE_FULL = 429,
    FAILURE_INTERNAL = 500,
    FAILURE_UNSUPPORTED = 501,
    FAILURE_NOT_RUNNING = 502, /* E2B's clients take this to mean that the sandbox has gone */
    FAILURE_CLOSING = 503,
    FAILURE_TIMEOUT = 504,
    FAILURE_NO_SPACE = 507,
};

struct failure {
    unsigned status; /* 0 while there is none */
    struct error error;
};

/* Both are false, for `return refuse(...)`. */
#define refuse(failure, code, ...)                                                                 \
    ((failure)->status = (code), fail(&(failure)->error, __VA_ARGS__))
#define refuse_errno(failure, ...)                                                                 \
    ((failure)->status = FAILURE_INTERNAL, fail_errno(&(failure)->error, __VA_ARGS__))

/* The same, for a function that returns a pointer. */
#define refuse_null(failure, code, ...) ((void)refuse(failure, code, __VA_ARGS__), NULL)
#define refuse_null_errno(failure, ...) ((void)refuse_errno(failure, __VA_ARGS__), NULL)
