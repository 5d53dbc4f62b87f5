/*
 * Writing for the user without being held up by the reader. The task shares stderr and the
 * terminal, and can fill either; a launcher stuck in a write would enforce nothing.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/buffer.h"

/* False if the reader takes nothing for a second, or a long text is interrupted from the keyboard.
 */
bool notice_write(int fd, const void *bytes, size_t size);

/* Appends the line that say would print. */
void notice_format(struct buffer *out, const char *text, size_t size);

/* As say, but through notice_write. */
bool notice_say(const char *format, ...) PRINTF_LIKE(1);
