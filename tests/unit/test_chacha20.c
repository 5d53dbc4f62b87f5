/* The guest kernel's generator is its own code, so it is held to OpenSSL's. */
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>

#include "guest/lib/chacha20.h"
#include "tests/unit/unit.h"

START_TEST(blocks_match_openssl)
{
    unsigned seed = (unsigned)_i;
    uint32_t key[CHACHA20_KEY_WORDS], ours[CHACHA20_BLOCK_WORDS];
    for (size_t i = 0; i < CHACHA20_KEY_WORDS; i++)
        key[i] = (uint32_t)rand_r(&seed) * 3;
    const uint64_t counter_and_nonce[2] = {(uint64_t)rand_r(&seed) << _i, 0};
    chacha20_block(ours, key, counter_and_nonce[0]);

    uint8_t theirs[sizeof ours] = {0};
    int size;
    EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    ck_assert(
        EVP_EncryptInit(cipher, EVP_chacha20(), (uint8_t *)key, (uint8_t *)counter_and_nonce));
    ck_assert(EVP_EncryptUpdate(cipher, theirs, &size, theirs, sizeof theirs));
    EVP_CIPHER_CTX_free(cipher);
    ck_assert_mem_eq(ours, theirs, sizeof ours);
}
END_TEST

void unit_add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, blocks_match_openssl, 0, 16);
}
