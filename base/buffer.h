/*
 * A growable run of bytes; {0} is an empty one. Once anything has been appended, even nothing,
 * data[size] is a NUL. A buffer has no limit of its own: whoever fills it from an input caps it.
 */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/macros.h"

struct buffer {
    char *data;
    size_t size;
    size_t capacity;
};

/* Returns room for `size` more bytes. buffer_commit then says how many were filled. */
char *buffer_reserve(struct buffer *buffer, size_t size);
void buffer_commit(struct buffer *buffer, size_t size);

void buffer_append(struct buffer *buffer, const void *bytes, size_t size);
void buffer_append_text(struct buffer *buffer, const char *text);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));

/* Whether `size` bytes, which may be anywhere, are all zero. */
bool bytes_are_zeros(const void *bytes, size_t size);

/* Drops the first `size` bytes. */
void buffer_consume(struct buffer *buffer, size_t size);
/* Leaves it empty. It suits CLEANUP. */
void buffer_free(struct buffer *buffer);
