/* snprintf and vsnprintf, which write any string that fits. The arguments are not looked at. */
#pragma once

#include <stdarg.h>
#include <stdio.h>

#include "tests/proofs/proof.h"

/* Of the whole text, whether it fits or not. */
static int formatted_length;

static inline int format_anything(char *text, size_t size)
{
    REQUIRE(is_writable(text, size));
    if (size > 0)
        text[(size_t)formatted_length < size ? (size_t)formatted_length : size - 1] = '\0';
    return formatted_length;
}

int vsnprintf(char *text, size_t size, const char *format, va_list arguments)
{
    return format_anything(text, size);
}

int snprintf(char *text, size_t size, const char *format, ...)
{
    return format_anything(text, size);
}
