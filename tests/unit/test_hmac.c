/* The checkpoint's MAC, against OpenSSL's. */
#include <fcntl.h>
#include <openssl/hmac.h>
#include <stdlib.h>

#include "launcher/files/folder.h"
#include "launcher/steps/file.h"
#include "policy/keys.h"

#include "tests/unit/unit.h"

START_TEST(it_agrees_with_another_library)
{
    char state[] = "/tmp/cordon-test-XXXXXX";
    ck_assert(mkdtemp(state));
    setenv("XDG_STATE_HOME", state, 1);
    struct key key;
    struct error error;
    ck_assert(key_load(KEY_CHECKPOINT, &key, &error));

    static const uint8_t message[200] = "a message that is longer than one block, with its zeros";
    for (size_t size = 0; size <= sizeof message; size++) {
        struct digest mac, expected;
        ck_assert(checkpoint_mac(message, size, &mac, &error));
        ck_assert(HMAC(EVP_sha256(), &key, sizeof key, message, size, expected.bytes, NULL));
        ck_assert_mem_eq(mac.bytes, expected.bytes, sizeof mac.bytes);
    }
    ck_assert(folder_remove(AT_FDCWD, state));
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
