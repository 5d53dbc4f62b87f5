#include "policy/signer.h"

#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/evp.h>
#include <openssl/param_build.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/base64.h"
#include "base/sha256.h"

#define CURVE           "P-256"
#define COORDINATE_SIZE 32
#define DER_SIZE_MAX    72

/* RFC 4648 §5, without padding. */
static void append_base64url(struct buffer *out, const void *bytes, size_t size)
{
    struct buffer text = {0};
    base64_encode(&text, bytes, size);
    for (const char *at = text.data; at && *at && *at != '='; at++)
        buffer_append(out, *at == '+' ? "-" : *at == '/' ? "_" : at, 1);
    buffer_free(&text);
}

static void append_json_base64url(struct buffer *out, const json_t *value)
{
    char *text = json_dumps(value, JSON_COMPACT);
    if (!text)
        abort(); /* out of memory */
    append_base64url(out, text, strlen(text));
    free(text);
}

EVP_PKEY *signer_import(const uint8_t point[SIGNER_POINT_SIZE], const BIGNUM *secret)
{
    EVP_PKEY *key = NULL;
    OSSL_PARAM *params = NULL;
    OSSL_PARAM_BLD *builder = OSSL_PARAM_BLD_new();
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, "EC", NULL);
    if (builder && context &&
        OSSL_PARAM_BLD_push_utf8_string(builder, OSSL_PKEY_PARAM_GROUP_NAME, CURVE, 0) &&
        OSSL_PARAM_BLD_push_octet_string(builder, OSSL_PKEY_PARAM_PUB_KEY, point,
                                         SIGNER_POINT_SIZE) &&
        (!secret || OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_PRIV_KEY, secret)) &&
        (params = OSSL_PARAM_BLD_to_param(builder)) && EVP_PKEY_fromdata_init(context) == 1)
        EVP_PKEY_fromdata(context, &key, secret ? EVP_PKEY_KEYPAIR : EVP_PKEY_PUBLIC_KEY, params);
    OSSL_PARAM_free(params);
    OSSL_PARAM_BLD_free(builder);
    EVP_PKEY_CTX_free(context);
    return key;
}

/* The key's bytes, modulo the group's order, are the private scalar. The bias is below 2^-32. */
static bool derive_pair(struct signer *signer, const struct key *key)
{
    EC_GROUP *group = EC_GROUP_new_by_curve_name(NID_X9_62_prime256v1);
    EC_POINT *point = group ? EC_POINT_new(group) : NULL;
    BN_CTX *scratch = BN_CTX_secure_new();
    BIGNUM *secret = BN_secure_new();
    if (point && scratch && secret && BN_bin2bn(key->bytes, sizeof key->bytes, secret) &&
        BN_nnmod(secret, secret, EC_GROUP_get0_order(group), scratch) &&
        EC_POINT_mul(group, point, secret, NULL, NULL, scratch) &&
        EC_POINT_point2oct(group, point, POINT_CONVERSION_UNCOMPRESSED, signer->point,
                           sizeof signer->point, scratch) == sizeof signer->point)
        signer->pair = signer_import(signer->point, secret);
    BN_clear_free(secret);
    BN_CTX_free(scratch);
    EC_POINT_free(point);
    EC_GROUP_free(group);
    return signer->pair;
}

json_t *signer_public_key(const struct signer *signer)
{
    struct buffer x = {0}, y = {0};
    append_base64url(&x, signer->point + 1, COORDINATE_SIZE);
    append_base64url(&y, signer->point + 1 + COORDINATE_SIZE, COORDINATE_SIZE);
    json_t *jwk = json_pack("{ss ss ss ss}", "crv", CURVE, "kty", "EC", "x", x.data, "y", y.data);
    buffer_free(&x);
    buffer_free(&y);
    return jwk;
}

bool signer_open(struct signer *signer, const struct key *key, struct error *error)
{
    *signer = (struct signer){0};
    if (!derive_pair(signer, key))
        return fail(error, "OpenSSL cannot make a " CURVE " key");
    json_t *jwk = signer_public_key(signer);
    char text[256];
    size_t size = json_dumpb(jwk, text, sizeof text, JSON_COMPACT | JSON_SORT_KEYS);
    struct digest thumbprint = sha256_of(text, size);
    struct buffer id = {0};
    append_base64url(&id, &thumbprint, sizeof thumbprint);
    snprintf(signer->id, sizeof signer->id, "%s", id.data);
    buffer_free(&id);
    json_decref(jwk);
    return true;
}

void signer_close(struct signer *signer)
{
    EVP_PKEY_free(signer->pair);
    *signer = (struct signer){0};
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
    if (done)
        buffer_commit(out, size);
    return done || fail(error, "OpenSSL cannot sign");
}

/* A JWS holds r and s side by side (RFC 7518 §3.4). */
static bool append_jws_signature(struct buffer *out, const struct buffer *der)
{
    uint8_t plain[2 * COORDINATE_SIZE];
    const uint8_t *at = (const uint8_t *)der->data;
    ECDSA_SIG *parts = d2i_ECDSA_SIG(NULL, &at, (long)der->size);
    bool done = parts && BN_bn2binpad(ECDSA_SIG_get0_r(parts), plain, COORDINATE_SIZE) > 0 &&
                BN_bn2binpad(ECDSA_SIG_get0_s(parts), plain + COORDINATE_SIZE, COORDINATE_SIZE) > 0;
    ECDSA_SIG_free(parts);
    if (done)
        append_base64url(out, plain, sizeof plain);
    return done;
}

bool signer_make_jwt(const struct signer *signer, const json_t *claims, struct buffer *out,
                     struct error *error)
{
    struct buffer token = {0}, der = {0};
    json_t *header = json_pack("{ss ss ss}", "alg", "ES256", "typ", "JWT", "kid", signer->id);
    append_json_base64url(&token, header);
    buffer_append_text(&token, ".");
    append_json_base64url(&token, claims);
    bool made = signer_sign(signer, &token, &der, error);
    buffer_append_text(&token, ".");
    made = made && (append_jws_signature(&token, &der) || fail(error, "OpenSSL cannot sign"));
    if (made)
        buffer_append(out, token.data, token.size);
    json_decref(header);
    buffer_free(&token);
    buffer_free(&der);
    return made;
}
