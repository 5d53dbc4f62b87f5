/* Of OpenSSL's EVP these two functions need nothing else, so they cost no start time. */
#include "base/base64.h"

#include <openssl/evp.h>
#include <string.h>

#define DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

void base64_encode(struct buffer *out, const void *bytes, size_t size)
{
    uint8_t *text = (uint8_t *)buffer_reserve(out, (size + 2) / 3 * 4);
    buffer_commit(out, (size_t)EVP_EncodeBlock(text, bytes, (int)size));
}

/* OpenSSL's decoder is lax about white space and padding, so the form is checked first. */
bool base64_decode(struct buffer *out, const char *text, size_t size)
{
    size_t digits = strspn(text, DIGITS), padding = strspn(text + digits, "=");
    if (size % 4 || padding > 2 || digits + padding != size)
        return false;
    EVP_DecodeBlock((uint8_t *)buffer_reserve(out, size), (const uint8_t *)text, (int)size);
    buffer_commit(out, size / 4 * 3 - padding);
    return true;
}
