/* EC_KEY takes a scalar, and gives a signature's r and s. EVP needs a detour for each. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include "policy/signer.h"

#include <openssl/evp.h>
#include <sodium/utils.h>
#include <string.h>

#include "base/alloc.h"
#include "base/sha256.h"

#define COORDINATE_SIZE 32

/* RFC 4648 §5, without padding. */
static void append_base64url(struct buffer *out, const void *bytes, size_t size)
{
    const int variant = sodium_base64_VARIANT_URLSAFE_NO_PADDING;
    size_t with_nul = sodium_base64_encoded_len(size, variant);

    sodium_bin2base64(buffer_reserve(out, with_nul), with_nul, bytes, size, variant);
    buffer_commit(out, with_nul - 1);
}

/*
 * The key's bytes are the private scalar, which counts modulo the group's order. The bias is below
 * 2^-32. OpenSSL works out the public point when it reads a key that has none. NULL on failure.
 */
static EC_KEY *derive_pair(const struct key *key)
{
    /* RFC 5915 §3, in DER. */
    struct {
        uint8_t start[7];
        struct key scalar;
        uint8_t curve[12];
    } encoded = {
        {0x30, 49, 0x02, 1, 1, 0x04, 32}, /* a sequence: version 1, and an octet string */
        *key,
        {0xa0, 10, 0x06, 8, 0x2a, 0x86, 0x48, 0xce, 0x3d, 3, 1, 7}, /* 1.2.840.10045.3.1.7 */
    };

    const uint8_t *at = (const uint8_t *)&encoded;
    EC_KEY *pair = d2i_ECPrivateKey(NULL, &at, sizeof encoded);
    key_wipe(&encoded.scalar);
    return pair;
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
    EC_KEY *pair = derive_pair(key);
    signer->pair = EVP_PKEY_new();

    if (!pair || !signer->pair || !EVP_PKEY_assign_EC_KEY(signer->pair, pair)) {
        EC_KEY_free(pair);
        return false;
    }
    return describe_public_key(signer, pair);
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
