/*
 * These are OpenSSL's public SHA256_* functions. It prefers its EVP interface, but that loads the
 * providers, which takes longer than starting a VM and would link most of libcrypto into the
 * monitor. nettle and libsodium start as quickly as this does, and hash more slowly.
 */
#define OPENSSL_SUPPRESS_DEPRECATED
#include "base/sha256.h"

#include <openssl/crypto.h>
#include <sodium/utils.h>
#include <string.h>

#include "base/text.h"

#define PREFIX "sha256:"

/* In this interface the three calls only compute, and cannot fail. */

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
    return CRYPTO_memcmp(a->bytes, b->bytes, sizeof a->bytes) == 0;
}

struct digest_text digest_format(const struct digest *digest)
{
    struct digest_text out;
    char *digits = stpcpy(out.text, PREFIX);
    text_hex(digits, digest->bytes, sizeof digest->bytes);
    return out;
}

bool digest_parse(const char *text, struct digest *digest)
{
    if (!text_starts_with(text, PREFIX) || strlen(text) != sizeof(struct digest_text) - 1)
        return false;

    const char *digits = text + strlen(PREFIX);
    size_t size = sizeof digest->bytes;
    return sodium_hex2bin(digest->bytes, size, digits, 2 * size, NULL, NULL, NULL) == 0;
}
