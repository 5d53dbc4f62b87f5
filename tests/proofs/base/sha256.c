/* The calls into OpenSSL, whose own code is not proved. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include "tests/proofs/proof.h"

#include "base/sha256.c"

static size_t compared;

int SHA256_Init(SHA256_CTX *context)
{
    return 1;
}

int SHA256_Update(SHA256_CTX *context, const void *bytes, size_t size)
{
    REQUIRE(is_readable(bytes, size));
    return 1;
}

int SHA256_Final(unsigned char *digest, SHA256_CTX *context)
{
    REQUIRE(is_writable(digest, SHA256_DIGEST_LENGTH));
    return 1;
}

int CRYPTO_memcmp(const void *a, const void *b, size_t size)
{
    REQUIRE(is_readable(a, size) && is_readable(b, size));
    compared = size;
    return ANY(int);
}

/*
 * Only the range is hashed, and digests are compared whole.
 *
 * Mutant: `b->bytes, sizeof a->bytes)` -> `b->bytes, sizeof a)`
 */
void prove_digests(void)
{
    size_t size = ANY(uint32_t);

    struct digest digest = sha256_of(any_bytes(size), size);
    digest_equal(&digest, &digest);

    CLAIM(compared == SHA256_DIGEST_LENGTH, "all of a digest is compared");
}
