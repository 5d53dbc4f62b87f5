/* EC_KEY takes a scalar, and gives a signature's r and s. EVP needs a detour for each. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include "policy/signer.h"

#include <openssl/ec.h>
#include <openssl/evp.h>
#include <string.h>

#include "base/alloc.h"
#include "base/sha256.h"
#include "base/text.h"

#define COORDINATE_SIZE 32

/* RFC 4648 §5, without padding. */
static void append_base64url(struct buffer *out, const char *prefix, const void *bytes, size_t size)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    base64_encode(&text, bytes, size);
    buffer_append_text(out, prefix);
    for (const char *at = text.data; at && *at && *at != '='; at++)
        buffer_append(out, *at == '+' ? "-" : *at == '/' ? "_" : at, 1);
}

/* The key's bytes, modulo the group's order, are the private scalar. The bias is below 2^-32. */
static bool derive(const struct key *key, EVP_PKEY *pair, uint8_t point[SIGNER_POINT_SIZE])
{
    EC_KEY *made = EC_KEY_new_by_curve_name(NID_X9_62_prime256v1);
    const EC_GROUP *group = made ? EC_KEY_get0_group(made) : NULL;
    EC_POINT *public = group ? EC_POINT_new(group) : NULL;
    BN_CTX *scratch = BN_CTX_secure_new();
    BIGNUM *secret = BN_secure_new();
    bool derived = public && scratch && secret && BN_bin2bn(key->bytes, sizeof *key, secret) &&
                   BN_nnmod(secret, secret, EC_GROUP_get0_order(group), scratch) &&
                   EC_POINT_mul(group, public, secret, NULL, NULL, scratch) &&
                   EC_KEY_set_private_key(made, secret) && EC_KEY_set_public_key(made, public) &&
                   i2o_ECPublicKey(made, &point) > 0 && EVP_PKEY_set1_EC_KEY(pair, made);
    BN_clear_free(secret);
    BN_CTX_free(scratch);
    EC_POINT_free(public);
    EC_KEY_free(made);
    return derived;
}

bool signer_open(struct signer *signer, const struct key *key, struct error *error)
{
    *signer = (struct signer){.pair = EVP_PKEY_new()};
    uint8_t point[SIGNER_POINT_SIZE];
    if (!signer->pair || !derive(key, signer->pair, point))
        return fail(error, "OpenSSL cannot make a " SIGNER_CURVE " key");

    /* The text that RFC 7638 §3 hashes: these members, in this order. */
    buffer_append_text(&signer->jwk, "{\"crv\":\"" SIGNER_CURVE "\",\"kty\":\"EC\"");
    append_base64url(&signer->jwk, ",\"x\":\"", point + 1, COORDINATE_SIZE);
    append_base64url(&signer->jwk, "\",\"y\":\"", point + 1 + COORDINATE_SIZE, COORDINATE_SIZE);
    buffer_append_text(&signer->jwk, "\"}");
    struct digest thumbprint = sha256_of(signer->jwk.data, signer->jwk.size);
    append_base64url(&signer->id, "", &thumbprint, sizeof thumbprint);
    return true;
}

bool signer_make_jwt(const struct signer *signer, const json_t *claims, struct buffer *out,
                     struct error *error)
{
    CLEANUP(free_text)
    char *header = xasprintf("{\"alg\":\"ES256\",\"typ\":\"JWT\",\"kid\":\"%s\"}", signer->id.data);
    CLEANUP(free_text) char *payload = json_dumps(claims, JSON_COMPACT);
    if (!payload)
        return fail(error, "cannot make the token's claims");
    append_base64url(out, "", header, strlen(header));
    append_base64url(out, ".", payload, strlen(payload));
    struct digest hash = sha256_of(out->data, out->size);

    /* A JWS holds r and s side by side (RFC 7518 §3.4). */
    uint8_t plain[2][COORDINATE_SIZE] = {0};
    ECDSA_SIG *parts =
        ECDSA_do_sign(hash.bytes, sizeof hash, (EC_KEY *)EVP_PKEY_get0_EC_KEY(signer->pair));
    bool done = parts && BN_bn2binpad(ECDSA_SIG_get0_r(parts), plain[0], COORDINATE_SIZE) > 0 &&
                BN_bn2binpad(ECDSA_SIG_get0_s(parts), plain[1], COORDINATE_SIZE) > 0;
    ECDSA_SIG_free(parts);
    append_base64url(out, ".", plain, sizeof plain);
    return done || fail(error, "OpenSSL cannot sign");
}
