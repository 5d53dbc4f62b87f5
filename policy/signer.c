#include "policy/signer.h"

#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/evp.h>
#include <string.h>

#include "base/alloc.h"
#include "base/sha256.h"
#include "base/text.h"

#define COORDINATE_SIZE 32
#define DER_SIZE_MAX    72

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
static bool derive(const struct key *key, struct key *scalar, uint8_t point[SIGNER_POINT_SIZE])
{
    EC_GROUP *group = EC_GROUP_new_by_curve_name(NID_X9_62_prime256v1);
    EC_POINT *public = group ? EC_POINT_new(group) : NULL;
    BN_CTX *scratch = BN_CTX_secure_new();
    BIGNUM *secret = BN_secure_new();
    bool derived = public && scratch && secret && BN_bin2bn(key->bytes, sizeof *key, secret) &&
                   BN_nnmod(secret, secret, EC_GROUP_get0_order(group), scratch) &&
                   BN_bn2nativepad(secret, scalar->bytes, sizeof *scalar) > 0 &&
                   EC_POINT_mul(group, public, secret, NULL, NULL, scratch) &&
                   EC_POINT_point2oct(group, public, POINT_CONVERSION_UNCOMPRESSED, point,
                                      SIGNER_POINT_SIZE, scratch);
    BN_clear_free(secret);
    BN_CTX_free(scratch);
    EC_POINT_free(public);
    EC_GROUP_free(group);
    return derived;
}

bool signer_open(struct signer *signer, const struct key *key, struct error *error)
{
    *signer = (struct signer){0};
    CLEANUP(key_wipe) struct key scalar;
    uint8_t point[SIGNER_POINT_SIZE];
    OSSL_PARAM params[] = {
        OSSL_PARAM_utf8_string(OSSL_PKEY_PARAM_GROUP_NAME, SIGNER_CURVE, strlen(SIGNER_CURVE)),
        OSSL_PARAM_octet_string(OSSL_PKEY_PARAM_PUB_KEY, point, sizeof point),
        OSSL_PARAM_BN(OSSL_PKEY_PARAM_PRIV_KEY, &scalar, sizeof scalar), OSSL_PARAM_END};
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, "EC", NULL);
    if (context && derive(key, &scalar, point) && EVP_PKEY_fromdata_init(context) == 1)
        EVP_PKEY_fromdata(context, &signer->pair, EVP_PKEY_KEYPAIR, params);
    EVP_PKEY_CTX_free(context);
    if (!signer->pair)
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

void signer_close(struct signer *signer)
{
    EVP_PKEY_free(signer->pair);
    signer->pair = NULL;
    buffer_free(&signer->jwk);
    buffer_free(&signer->id);
}

bool signer_sign(const struct signer *signer, const struct buffer *message, struct buffer *out,
                 struct error *error)
{
    size_t size = DER_SIZE_MAX;
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool done = context &&
                EVP_DigestSignInit(context, NULL, EVP_sha256(), NULL, signer->pair) == 1 &&
                EVP_DigestSign(context, (uint8_t *)buffer_reserve(out, size), &size,
                               (const uint8_t *)message->data, message->size) == 1;
    EVP_MD_CTX_free(context);
    buffer_commit(out, done ? size : 0);
    return done || fail(error, "OpenSSL cannot sign");
}

bool signer_make_jwt(const struct signer *signer, const json_t *claims, struct buffer *out,
                     struct error *error)
{
    CLEANUP(free_text)
    char *header = xasprintf("{\"alg\":\"ES256\",\"typ\":\"JWT\",\"kid\":\"%s\"}", signer->id.data);
    CLEANUP(free_text) char *payload = json_dumps(claims, JSON_COMPACT);
    CLEANUP(buffer_free) struct buffer der = {0};
    if (!payload)
        return fail(error, "cannot make the token's claims");
    append_base64url(out, "", header, strlen(header));
    append_base64url(out, ".", payload, strlen(payload));
    if (!signer_sign(signer, out, &der, error))
        return false;

    /* A JWS holds r and s side by side (RFC 7518 §3.4). */
    uint8_t plain[2][COORDINATE_SIZE] = {0};
    ECDSA_SIG *parts = d2i_ECDSA_SIG(NULL, &(const uint8_t *){(uint8_t *)der.data}, (long)der.size);
    bool done = parts && BN_bn2binpad(ECDSA_SIG_get0_r(parts), plain[0], COORDINATE_SIZE) > 0 &&
                BN_bn2binpad(ECDSA_SIG_get0_s(parts), plain[1], COORDINATE_SIZE) > 0;
    ECDSA_SIG_free(parts);
    append_base64url(out, ".", plain, sizeof plain);
    return done || fail(error, "OpenSSL cannot sign");
}
