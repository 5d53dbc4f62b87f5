/*
 * The SHA256_* functions are deprecated in favour of EVP, but EVP loads OpenSSL's providers, which
 * takes longer than starting a VM and would link most of libcrypto into the monitor.
 */
#define OPENSSL_SUPPRESS_DEPRECATED
#include "base/sha256.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

static const char prefix[] = "sha256:";

struct sha256 sha256_begin(void)
{
    struct sha256 hash;
    SHA256_Init(&hash.context);
    return hash;
}

void sha256_add(struct sha256 *hash, const void *bytes, size_t size)
{
    SHA256_Update(&hash->context, bytes, size);
}

struct digest sha256_end(struct sha256 *hash)
{
    struct digest digest;
    SHA256_Final(digest.bytes, &hash->context);
    return digest;
}

struct digest sha256_of(const void *bytes, size_t size)
{
    struct sha256 hash = sha256_begin();
    sha256_add(&hash, bytes, size);
    return sha256_end(&hash);
}

bool digest_equal(const struct digest *a, const struct digest *b)
{
    return memcmp(a->bytes, b->bytes, sizeof a->bytes) == 0;
}

struct digest_text digest_format(const struct digest *digest)
{
    struct digest_text out;
    text_hex(stpcpy(out.text, prefix), digest->bytes, sizeof digest->bytes);
    return out;
}

bool digest_parse(const char *text, struct digest *digest)
{
    const char *digits = strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : "";
    size_t count = strspn(digits, "0123456789abcdefABCDEF");
    if (count != 2 * sizeof digest->bytes || digits[count])
        return false;
    for (size_t i = 0; i < sizeof digest->bytes; i++)
        digest->bytes[i] =
            (uint8_t)strtoul((char[]){digits[2 * i], digits[2 * i + 1], 0}, NULL, 16);
    return true;
}
