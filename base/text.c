/* What this takes from OpenSSL needs none of the rest of it, and so costs no start time. */
#include "base/text.h"

#include <openssl/asn1.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <string.h>

#define BASE64_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

/* Returns the length of the UTF-8 sequence at `bytes`, or 0 if it is ill-formed (RFC 3629 §3). */
static size_t decode(const uint8_t *bytes, size_t size, unsigned long *code)
{
    int length = UTF8_getc(bytes, (int)MIN(size, 4), code);
    /* Some versions of OpenSSL take surrogates, and all take numbers past Unicode's last. */
    return length <= 0 || *code > 0x10ffff || (*code >= 0xd800 && *code <= 0xdfff) ? 0
                                                                                   : (size_t)length;
}

static bool is_printable(unsigned long code)
{
    static const uint32_t hidden[][2] = {
        {0x00, 0x1f},     {0x7f, 0x9f},     {0x61c, 0x61c},   {0x200b, 0x200f},
        {0x2028, 0x202e}, {0x2060, 0x206f}, {0xfeff, 0xfeff}, {0xe0000, 0xe007f},
    };
    for (size_t i = 0; i < ARRAY_COUNT(hidden); i++)
        if (code >= hidden[i][0] && code <= hidden[i][1])
            return false;
    return true;
}

bool text_is_utf8(const void *bytes, size_t size)
{
    unsigned long code;
    for (size_t at = 0, length; at < size; at += length) {
        length = decode((const uint8_t *)bytes + at, size - at, &code);
        if (!length)
            return false;
    }
    return true;
}

void text_escape(struct buffer *out, const void *bytes, size_t size)
{
    buffer_append(out, NULL, 0);
    for (size_t at = 0, length; at < size; at += length) {
        const uint8_t *next = (const uint8_t *)bytes + at;
        unsigned long code;
        length = decode(next, size - at, &code);
        bool shown = length && is_printable(code);
        length = shown ? length : 1;
        if (shown)
            buffer_append(out, next, length);
        else
            buffer_printf(out, *next == '\n' ? "\\n" : "\\x%02x", *next);
    }
}

void text_hex(char *out, const void *bytes, size_t size)
{
    *out = '\0';
    for (size_t i = 0; i < size; i++)
        snprintf(out + 2 * i, sizeof "ff", "%02x", ((const uint8_t *)bytes)[i]);
}

void base64_encode(struct buffer *out, const void *bytes, size_t size)
{
    uint8_t *text = (uint8_t *)buffer_reserve(out, (size + 2) / 3 * 4);
    buffer_commit(out, (size_t)EVP_EncodeBlock(text, bytes, (int)size));
}

/* OpenSSL's decoder is lax about white space and padding, so the form is checked first. */
bool base64_decode(struct buffer *out, const char *text, size_t size)
{
    size_t digits = strspn(text, BASE64_DIGITS), padding = strspn(text + digits, "=");
    if (size % 4 || padding > 2 || digits + padding != size)
        return false;
    EVP_DecodeBlock((uint8_t *)buffer_reserve(out, size), (const uint8_t *)text, (int)size);
    buffer_commit(out, size / 4 * 3 - padding);
    return true;
}
