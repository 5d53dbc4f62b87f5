#include "base/base64.h"

#include <stdint.h>
#include <string.h>

static const char digits[64] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void base64_encode(struct buffer *out, const void *bytes, size_t size)
{
    size_t length = (size + 2) / 3 * 4;
    char *text = buffer_reserve(out, length);
    for (size_t at = 0; at < size; at += 3) {
        uint8_t in[3] = {0};
        size_t taken = MIN(size - at, 3);
        memcpy(in, (const char *)bytes + at, taken);
        unsigned group = (unsigned)(in[0] << 16 | in[1] << 8 | in[2]);
        for (size_t i = 0; i < 4; i++)
            *text++ = (char)(i <= taken ? digits[group >> (18 - 6 * i) & 63] : '=');
    }
    buffer_commit(out, length);
}

bool base64_decode(struct buffer *out, const char *text, size_t size)
{
    if (size % 4)
        return false;
    for (int padding = 0; padding < 2 && size && text[size - 1] == '='; padding++)
        size--;
    buffer_append(out, "", 0);
    unsigned bits = 0;
    for (size_t i = 0; i < size; i++) {
        const char *digit = memchr(digits, text[i], sizeof digits);
        if (!digit)
            return false;
        bits = bits << 6 | (unsigned)(digit - digits);
        if (i % 4)
            buffer_append(out, &(uint8_t){(uint8_t)(bits >> (6 - 2 * (i % 4)))}, 1);
    }
    return true;
}
