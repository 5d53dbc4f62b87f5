/*
 * Escaping, for any text of up to four bytes, which is the longest character.
 *
 * Unwind: 9 text_escape.0:5
 */
#include "tests/proofs/proof.h"

#include "base/text.c"

/* Of OpenSSL's decoder only this is assumed: ASCII is itself, and is part of no other character. */
int UTF8_getc(const unsigned char *bytes, int size, unsigned long *code)
{
    REQUIRE(size > 0 && is_readable(bytes, (size_t)size));
    *code = bytes[0] < 0x80 ? bytes[0] : any_between(0x80, UINT32_MAX);
    if (bytes[0] < 0x80)
        return 1;
    if (any_bool())
        return -1;

    int length = (int)any_between(2, (uint64_t)size);
    for (int i = 1; i < UTF8_MAX; i++)
        ASSUME(i >= length || bytes[i] >= 0x80);
    return length;
}

void buffer_append(struct buffer *buffer, const void *bytes, size_t size)
{
    if (size == 0)
        return;
    uint8_t byte = ((const uint8_t *)bytes)[any_up_to(size - 1)];
    CLAIM(byte >= ' ' && byte != 0x7f, "no control character of ASCII is passed on");
}

/* These two write only backslashes, letters and digits here. */
void buffer_append_text(struct buffer *buffer, const char *text)
{
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
}

/*
 * It ends, reads only the text, and lets no line break or escape sequence through.
 *
 * Mutant: `length > 0 && is_printable(code)` -> `length > 0`
 */
void prove_escape(void)
{
    size_t size = any_up_to(UTF8_MAX);

    text_escape(&(struct buffer){0}, any_bytes(size), size);

    PROBE("it returns");
}
