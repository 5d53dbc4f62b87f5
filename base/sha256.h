/* SHA-256, from OpenSSL, and the "sha256:…" text form of a digest. */
#pragma once

#include <openssl/sha.h>
#include <stdbool.h>
#include <stdint.h>

struct digest {
    uint8_t bytes[SHA256_DIGEST_LENGTH];
};

struct digest_text {
    char text[sizeof "sha256:" + 2 * SHA256_DIGEST_LENGTH];
};

struct sha256 {
    SHA256_CTX context;
};

struct sha256 sha256_begin(void);
void sha256_add(struct sha256 *hash, const void *bytes, size_t size);
struct digest sha256_end(struct sha256 *hash);
struct digest sha256_of(const void *bytes, size_t size);

/* Takes the same time wherever they differ, so it is safe for a MAC. */
bool digest_equal(const struct digest *a, const struct digest *b);

struct digest_text digest_format(const struct digest *digest);
/* Takes "sha256:" and 64 hexadecimal digits, and nothing else. */
bool digest_parse(const char *text, struct digest *digest);
