/*
 * Formatted text. Conversions: d i u x X o c s p %, with the flags - 0 #, a width, a precision for
 * strings (either may be *), and the lengths l, ll and z.
 */
#pragma once

#include <stdarg.h>

#include "guest/lib/types.h"

int snprintf(char *out, size_t size, const char *format, ...) PRINTF_LIKE(3);
int vsnprintf(char *out, size_t size, const char *format, va_list arguments)
    __attribute__((format(printf, 3, 0)));

/*
 * Growing text; {0} is empty, and kfree(data) frees it. It stops growing at KALLOC_MAX, unless it
 * has an `overflow`, which is called whenever it is long to take its contents away.
 */
struct text {
    char *data;
    size_t size, capacity;
    void (*overflow)(struct text *text);
};

void text_append(struct text *text, const void *bytes, size_t size);
void text_printf(struct text *text, const char *format, ...) PRINTF_LIKE(2);
