/* The checkpoint's MAC, against OpenSSL's. */
#include <openssl/hmac.h>

#include "base/hmac.h"
#include "tests/unit/unit.h"

START_TEST(it_agrees_with_another_library)
{
    uint8_t key[HMAC_KEY_SIZE], message[200];
    for (size_t i = 0; i < sizeof message; i++)
        key[i % sizeof key] = message[i] = (uint8_t)(i * 7 + 1);

    for (size_t size = 0; size <= sizeof message; size++) {
        struct digest expected, mac = hmac_sha256(key, message, size);
        ck_assert(HMAC(EVP_sha256(), key, sizeof key, message, size, expected.bytes, NULL));
        ck_assert_mem_eq(mac.bytes, expected.bytes, sizeof mac.bytes);
    }
}
END_TEST

START_TEST(every_byte_is_compared)
{
    struct digest one = sha256_of("", 0), other = one;
    ck_assert(digest_equal(&one, &other));
    other.bytes[_i] ^= 1;
    ck_assert(!digest_equal(&one, &other));
}
END_TEST

void unit_add_tests(TCase *tests)
{
    tcase_add_test(tests, it_agrees_with_another_library);
    tcase_add_loop_test(tests, every_byte_is_compared, 0, sizeof(struct digest));
}
