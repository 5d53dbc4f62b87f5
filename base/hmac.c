/*
 * From libsodium. OpenSSL's HMAC needs its providers, which would make cordon several times as
 * large, and take about as long to load as a VM takes to start.
 */
#include "base/hmac.h"

#include <sodium.h>

#include "base/error.h"

_Static_assert(HMAC_KEY_SIZE == crypto_auth_hmacsha256_KEYBYTES, "the key is libsodium's");
_Static_assert(sizeof(struct digest) == crypto_auth_hmacsha256_BYTES, "and so is the result");

struct digest hmac_sha256(const uint8_t key[HMAC_KEY_SIZE], const void *bytes, size_t size)
{
    /* Here, so that only a task with a checkpoint pays for it. A second call does nothing. */
    if (sodium_init() < 0)
        end_process("cannot start libsodium");

    struct digest mac;
    if (crypto_auth_hmacsha256(mac.bytes, bytes, size, key) != 0)
        end_process("libsodium cannot compute an HMAC");
    return mac;
}
