/*
 * Errors for people. A function that can fail returns false and leaves a sentence in the caller's
 * struct error: what failed, on what, and what to do next.
 */
#pragma once

#include "base/io.h"

/* The exit statuses that are cordon's own. Any other is the program's. */
enum status {
    STATUS_TIME_LIMIT = 124,
    STATUS_REFUSED = 125, /* cordon refused, or failed */
    STATUS_CANNOT_RUN = 126,
    STATUS_MISSING = 127,
    STATUS_SIGNAL_BASE = 128,
    STATUS_OTHER_LIMIT = 137,
};

struct error {
    char text[2048];
};

/* The arguments may include error->text, to add context. errno is preserved. */
void error_set(struct error *error, bool with_errno, const char *format, ...) PRINTF_LIKE(3);

/* Both are false, for `return fail(...)`. fail_errno appends ": " and the text of errno. */
#define fail(error, ...)       (error_set(error, false, __VA_ARGS__), false)
#define fail_errno(error, ...) (error_set(error, true, __VA_ARGS__), false)

/* The same, for a function that returns a pointer. */
#define fail_null(error, ...)       (error_set(error, false, __VA_ARGS__), NULL)
#define fail_null_errno(error, ...) (error_set(error, true, __VA_ARGS__), NULL)

/* Prints one line on stderr after "cordon: ", escaped so that no argument can forge another. */
bool say_with(bool (*put)(int fd, const void *bytes, size_t size), const char *format, ...)
    PRINTF_LIKE(2);
#define say(...) ((void)say_with(write_all, __VA_ARGS__))

/* For a failure that leaves no way to go on. It prints a fixed reason, and allocates nothing. */
_Noreturn void end_process(const char *reason);
