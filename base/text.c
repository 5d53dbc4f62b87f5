#include "base/text.h"

#include <openssl/evp.h>
#include <string.h>

#define BASE64_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

/* Returns the length of the UTF-8 sequence at `bytes`, or 0 if it is ill-formed (RFC 3629 §3). */
static size_t decode(const uint8_t *bytes, size_t size, uint32_t *code)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    *code = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || length > size)
        return 0;
    *code &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3fU);
    }
    bool surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code < smallest[length] || *code > 0x10ffff || surrogate ? 0 : length;
}

static bool is_printable(uint32_t code)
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
    uint32_t code;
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
        uint32_t code;
        length = decode(next, size - at, &code);
        if (length && is_printable(code)) {
            buffer_append(out, next, length);
            continue;
        }
        length = 1;
        if (*next == '\n')
            buffer_append_text(out, "\\n");
        else
            buffer_printf(out, "\\x%02x", *next);
    }
}

void text_hex(char *out, const void *bytes, size_t size)
{
    static const char digits[] = "0123456789abcdef";
    for (size_t i = 0; i < size; i++) {
        uint8_t byte = ((const uint8_t *)bytes)[i];
        *out++ = digits[byte >> 4];
        *out++ = digits[byte & 0xf];
    }
    *out = '\0';
}

/* These two functions of OpenSSL's EVP need none of the rest, so they cost no start time. */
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
