/* EC_KEY takes a scalar, and gives a signature's r and s. EVP needs a detour for each. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include "policy/signer.h"

#include <openssl/evp.h>
#include <string.h>

#include "base/alloc.h"
#include "base/sha256.h"
#include "base/text.h"

#define COORDINATE_SIZE 32

/* RFC 4648 §5, without padding. */
static void append_base64url(struct buffer *out, const void *bytes, size_t size)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    base64_encode(&text, bytes, size);

    for (size_t i = 0; i < text.size && text.data[i] != '='; i++) {
        if (text.data[i] == '+')
            buffer_append_text(out, "-");
        else if (text.data[i] == '/')
            buffer_append_text(out, "_");
        else
            buffer_append(out, &text.data[i], 1);
    }
}

/* What the derivation of a key pair works with. Each is NULL until it has been made. */
struct derivation {
    EC_KEY *pair;
    EC_POINT *public;
    BIGNUM *secret;
    BN_CTX *scratch;
};

/* OpenSSL wipes each of these that can hold the secret. */
static void derivation_free(struct derivation *work)
{
    BN_CTX_free(work->scratch);
    BN_clear_free(work->secret);
    EC_POINT_free(work->public);
    EC_KEY_free(work->pair);
}

/* The key's bytes, modulo the group's order, are the private scalar. The bias is below 2^-32. */
static bool derive_pair(struct derivation *work, const struct key *key)
{
    work->pair = EC_KEY_new_by_curve_name(NID_X9_62_prime256v1);
    if (!work->pair)
        return false;

    const EC_GROUP *group = EC_KEY_get0_group(work->pair);
    work->public = EC_POINT_new(group);
    work->secret = BN_secure_new();
    work->scratch = BN_CTX_secure_new();
    if (!work->public || !work->secret || !work->scratch)
        return false;

    if (!BN_bin2bn(key->bytes, sizeof key->bytes, work->secret))
        return false;
    if (!BN_nnmod(work->secret, work->secret, EC_GROUP_get0_order(group), work->scratch))
        return false;
    if (!EC_KEY_set_private_key(work->pair, work->secret))
        return false;

    if (!EC_POINT_mul(group, work->public, work->secret, NULL, NULL, work->scratch))
        return false;
    return EC_KEY_set_public_key(work->pair, work->public);
}

static bool describe_public_key(struct signer *signer, const EC_KEY *pair)
{
    uint8_t point[SIGNER_POINT_SIZE];
    uint8_t *end = point;
    if (i2o_ECPublicKey(pair, &end) != sizeof point)
        return false;

    /* The text that RFC 7638 §3 hashes: these members, in this order. */
    buffer_append_text(&signer->jwk, "{\"crv\":\"" SIGNER_CURVE "\",\"kty\":\"EC\",\"x\":\"");
    append_base64url(&signer->jwk, point + 1, COORDINATE_SIZE);
    buffer_append_text(&signer->jwk, "\",\"y\":\"");
    append_base64url(&signer->jwk, point + 1 + COORDINATE_SIZE, COORDINATE_SIZE);
    buffer_append_text(&signer->jwk, "\"}");

    struct digest thumbprint = sha256_of(signer->jwk.data, signer->jwk.size);
    append_base64url(&signer->id, &thumbprint, sizeof thumbprint);
    return true;
}

static bool fill_signer(struct signer *signer, const struct key *key)
{
    CLEANUP(derivation_free) struct derivation work = {0};
    if (!derive_pair(&work, key))
        return false;

    signer->pair = EVP_PKEY_new();
    if (!signer->pair || !EVP_PKEY_set1_EC_KEY(signer->pair, work.pair))
        return false;
    return describe_public_key(signer, work.pair);
}

bool signer_open(struct signer *signer, const struct key *key, struct error *error)
{
    *signer = (struct signer){0};

    if (!fill_signer(signer, key))
        return fail(error, "OpenSSL cannot make a " SIGNER_CURVE " key");
    return true;
}

void signer_close(struct signer *signer)
{
    EVP_PKEY_free(signer->pair);
    signer->pair = NULL;
    buffer_free(&signer->jwk);
    buffer_free(&signer->id);
}

ECDSA_SIG *signer_sign(const struct signer *signer, const struct buffer *message)
{
    struct digest hash = sha256_of(message->data, message->size);

    return ECDSA_do_sign(hash.bytes, sizeof hash, (EC_KEY *)EVP_PKEY_get0_EC_KEY(signer->pair));
}

/* Signs the token so far. A JWS holds r and s side by side (RFC 7518 §3.4). */
static bool append_signature(const struct signer *signer, struct buffer *token)
{
    ECDSA_SIG *signature = signer_sign(signer, token);
    if (!signature)
        return false;

    uint8_t plain[2][COORDINATE_SIZE];
    int r_size = BN_bn2binpad(ECDSA_SIG_get0_r(signature), plain[0], COORDINATE_SIZE);
    int s_size = BN_bn2binpad(ECDSA_SIG_get0_s(signature), plain[1], COORDINATE_SIZE);
    ECDSA_SIG_free(signature);
    if (r_size != COORDINATE_SIZE || s_size != COORDINATE_SIZE)
        return false;

    buffer_append_text(token, ".");
    append_base64url(token, plain, sizeof plain);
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

    append_base64url(out, header, strlen(header));
    buffer_append_text(out, ".");
    append_base64url(out, payload, strlen(payload));

    if (!append_signature(signer, out))
        return fail(error, "OpenSSL cannot sign");
    return true;
}
