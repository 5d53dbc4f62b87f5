/*
 * What this takes from OpenSSL needs none of the rest of it, and so costs no start time. Base64 is
 * libsodium's, because from version 3.5 on OpenSSL's would link in most of that library.
 */
#include "base/text.h"

#include <openssl/asn1.h>
#include <sodium/utils.h>
#include <string.h>

#define BASE64_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
#define UTF8_MAX      4 /* bytes to a character */

/* Returns the length of the UTF-8 sequence at `bytes`, or 0 if it is ill-formed (RFC 3629 §3). */
static size_t decode(const uint8_t *bytes, size_t size, unsigned long *code)
{
    int length = UTF8_getc(bytes, (int)MIN(size, UTF8_MAX), code);
    if (length <= 0)
        return 0;

    /* Some versions of OpenSSL take surrogates, and all take numbers past Unicode's last. */
    bool is_surrogate = *code >= 0xd800 && *code <= 0xdfff;
    if (is_surrogate || *code > 0x10ffff)
        return 0;
    return (size_t)length;
}

static bool is_printable(unsigned long code)
{
    static const struct {
        uint32_t first, last;
    } hidden[] = {
        {0x00, 0x1f},       /* controls */
        {0x7f, 0x9f},       /* more controls */
        {0x61c, 0x61c},     /* the Arabic letter mark, which changes direction */
        {0x200b, 0x200f},   /* spaces and joiners of no width, and marks of direction */
        {0x2028, 0x202e},   /* line separators, and overrides of direction */
        {0x2060, 0x206f},   /* invisible operators, and isolates of direction */
        {0xfeff, 0xfeff},   /* the byte order mark */
        {0xe0000, 0xe007f}, /* tags, which can spell out invisible text */
    };
    for (size_t i = 0; i < ARRAY_COUNT(hidden); i++)
        if (code >= hidden[i].first && code <= hidden[i].last)
            return false;
    return true;
}

bool text_is_utf8(const void *bytes, size_t size)
{
    for (size_t at = 0; at < size;) {
        unsigned long code;
        size_t length = decode((const uint8_t *)bytes + at, size - at, &code);
        if (length == 0)
            return false;
        at += length;
    }
    return true;
}

/* Appends one character, or the escape for one byte. Returns how many bytes it has taken. */
static size_t escape_first(struct buffer *out, const uint8_t *bytes, size_t size)
{
    unsigned long code;
    size_t length = decode(bytes, size, &code);
    if (length > 0 && is_printable(code)) {
        buffer_append(out, bytes, length);
        return length;
    }

    if (bytes[0] == '\n')
        buffer_append_text(out, "\\n");
    else
        buffer_printf(out, "\\x%02x", bytes[0]);
    return 1;
}

void text_escape(struct buffer *out, const void *bytes, size_t size)
{
    buffer_append(out, NULL, 0); /* so that even an empty result is a string */
    for (size_t at = 0; at < size;)
        at += escape_first(out, (const uint8_t *)bytes + at, size - at);
}

bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_is_among(const char *text, const char *const *words)
{
    while (*words && strcasecmp(text, *words) != 0)
        words++;
    return *words != NULL;
}

void text_hex(char *out, const void *bytes, size_t size)
{
    sodium_bin2hex(out, 2 * size + 1, bytes, size);
}

void base64_encode(struct buffer *out, const void *bytes, size_t size)
{
    size_t with_nul = sodium_base64_encoded_len(size, sodium_base64_VARIANT_ORIGINAL);
    char *room = buffer_reserve(out, with_nul);
    sodium_bin2base64(room, with_nul, bytes, size, sodium_base64_VARIANT_ORIGINAL);
    buffer_commit(out, with_nul - 1);
}

bool base64_decode(struct buffer *out, const char *text, size_t size)
{
    /* libsodium takes some bytes above 0x7f for digits, so the alphabet is checked first. */
    if (strspn(text, BASE64_DIGITS "=") != size)
        return false;

    size_t length = 0;
    uint8_t *room = (uint8_t *)buffer_reserve(out, size);
    int result = sodium_base642bin(room, size, text, size, NULL, &length, NULL,
                                   sodium_base64_VARIANT_ORIGINAL);
    buffer_commit(out, length);
    return result == 0;
}
