/* Turning bytes that anyone may have written into text that is safe to show. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"

bool text_is_utf8(const void *bytes, size_t size);

/*
 * Appends the bytes as one printable line. Controls, line separators, invisible and
 * direction-changing characters, and whatever is not UTF-8 become \xNN. A newline becomes \n.
 */
void text_escape(struct buffer *out, const void *bytes, size_t size);

bool text_starts_with(const char *text, const char *prefix);
/* Whether the text, in any case of letters, is one of the words. A NULL follows the last. */
bool text_is_among(const char *text, const char *const *words);

/* Writes 2 * size lower-case digits and a NUL. */
void text_hex(char *out, const void *bytes, size_t size);

/* Base64 as in RFC 4648 section 4, with padding. Sizes are under 1 GiB. */
void base64_encode(struct buffer *out, const void *bytes, size_t size);
/* Appends the bytes. False for anything but whole groups of four. text[size] must be a NUL. */
bool base64_decode(struct buffer *out, const char *text, size_t size);
