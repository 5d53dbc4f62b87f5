/* Base64 as in RFC 4648 section 4, with padding. Sizes are under 1 GiB. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"

void base64_encode(struct buffer *out, const void *bytes, size_t size);

/* Appends the bytes. False for anything but whole groups of four. text[size] must be a NUL. */
bool base64_decode(struct buffer *out, const char *text, size_t size);
