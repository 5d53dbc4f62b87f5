#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/evp.h>

#include "base/sha256.h"
#include "policy/signer.h"
#include "tests/unit/unit.h"

/* The public key that a stored key has always stood for: its bytes, modulo the order, times G. */
static EC_KEY *public_key_of(const struct key *key)
{
    EC_KEY *public = EC_KEY_new_by_curve_name(NID_X9_62_prime256v1);
    const EC_GROUP *group = EC_KEY_get0_group(public);
    EC_POINT *point = EC_POINT_new(group);
    BN_CTX *scratch = BN_CTX_new();
    BIGNUM *scalar = BN_bin2bn(key->bytes, sizeof key->bytes, NULL);

    ck_assert(BN_nnmod(scalar, scalar, EC_GROUP_get0_order(group), scratch));
    ck_assert(EC_POINT_mul(group, point, scalar, NULL, NULL, scratch));
    ck_assert(EC_KEY_set_public_key(public, point));

    BN_free(scalar);
    BN_CTX_free(scratch);
    EC_POINT_free(point);
    return public;
}

/* The first is tiny, and the last is above the group's order. */
static const uint8_t fillings[] = {0x00, 0x5a, 0xff};

START_TEST(a_key_signs_as_its_bytes_modulo_the_order)
{
    struct key key;
    memset(&key, fillings[_i], sizeof key);
    key.bytes[sizeof key - 1] = 7;

    CLEANUP(signer_close) struct signer signer;
    ck_assert(signer_open(&signer, &key, &(struct error){""}));
    EC_KEY *expected = public_key_of(&key);
    const EC_POINT *own = EC_KEY_get0_public_key(EVP_PKEY_get0_EC_KEY(signer.pair));
    ck_assert_int_eq(
        EC_POINT_cmp(EC_KEY_get0_group(expected), EC_KEY_get0_public_key(expected), own, NULL), 0);

    struct digest hash = sha256_of("text", 4);
    ECDSA_SIG *signature = signer_sign(&signer, &(struct buffer){"text", 4, 0});
    ck_assert_int_eq(ECDSA_do_verify(hash.bytes, sizeof hash, signature, expected), 1);
    ECDSA_SIG_free(signature);
    EC_KEY_free(expected);
}

void unit_add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_key_signs_as_its_bytes_modulo_the_order, 0, ARRAY_COUNT(fillings));
}
