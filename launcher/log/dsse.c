#include "launcher/log/dsse.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <string.h>

#include "base/json.h"
#include "base/text.h"

#define PAYLOAD_TYPE "application/vnd.in-toto+json"

#define KEYS_MAX       64
#define SIGNATURES_MAX 8
#define DER_SIZE_MAX   72

static void free_context(EVP_MD_CTX **context)
{
    EVP_MD_CTX_free(*context);
}

/* DSSE's pre-authentication encoding: what is signed. */
static void append_signed_form(struct buffer *out, const struct buffer *payload)
{
    buffer_printf(out, "DSSEv1 %zu " PAYLOAD_TYPE " %zu ", strlen(PAYLOAD_TYPE), payload->size);
    buffer_append(out, payload->data, payload->size);
}

/* Appends the message's signature, in DER. */
static bool sign(const struct signer *signer, const struct buffer *message, struct buffer *out)
{
    CLEANUP(free_context) EVP_MD_CTX *context = EVP_MD_CTX_new();
    if (!context || EVP_DigestSignInit(context, NULL, EVP_sha256(), NULL, signer->pair) != 1)
        return false;

    size_t size = DER_SIZE_MAX;
    uint8_t *room = (uint8_t *)buffer_reserve(out, size);
    if (EVP_DigestSign(context, room, &size, (const uint8_t *)message->data, message->size) != 1)
        return false;

    buffer_commit(out, size);
    return true;
}

static json_t *base64_string(const struct buffer *bytes)
{
    CLEANUP(buffer_free) struct buffer text = {0};

    base64_encode(&text, bytes->data, bytes->size);
    return json_string(text.data);
}

json_t *dsse_seal(const struct signer *signer, const struct buffer *payload, struct error *error)
{
    CLEANUP(buffer_free) struct buffer signed_form = {0};
    CLEANUP(buffer_free) struct buffer signature = {0};

    append_signed_form(&signed_form, payload);
    if (!sign(signer, &signed_form, &signature)) {
        error_set(error, false, "OpenSSL cannot sign");
        return NULL;
    }

    return json_pack("{ss so s[{ss so}]}", "payloadType", PAYLOAD_TYPE, "payload",
                     base64_string(payload), "signatures", "keyid", signer->id.data, "sig",
                     base64_string(&signature));
}

/* Appends a member's bytes. It takes either alphabet, padded or not, as DSSE asks and a JWK needs.
 */
static bool decode_member(struct buffer *out, const json_t *object, const char *name)
{
    const char *text = json_get_text(object, name);
    if (!text)
        return false;

    CLEANUP(buffer_free) struct buffer standard = {0};
    buffer_append_text(&standard, text);
    for (size_t i = 0; i < standard.size; i++) {
        if (standard.data[i] == '-')
            standard.data[i] = '+';
        else if (standard.data[i] == '_')
            standard.data[i] = '/';
    }
    while (standard.size % 4 != 0)
        buffer_append_text(&standard, "=");

    return base64_decode(out, standard.data, standard.size);
}

/* NULL if the JWK is malformed, or its point is not on the curve. */
static EVP_PKEY *import_public_key(const json_t *jwk)
{
    CLEANUP(buffer_free) struct buffer point = {0};

    buffer_append_text(&point, "\4");
    if (!decode_member(&point, jwk, "x"))
        return NULL;
    if (!decode_member(&point, jwk, "y"))
        return NULL;
    if (point.size != SIGNER_POINT_SIZE)
        return NULL;

    OSSL_PARAM params[] = {
        OSSL_PARAM_utf8_string(OSSL_PKEY_PARAM_GROUP_NAME, SIGNER_CURVE, strlen(SIGNER_CURVE)),
        OSSL_PARAM_octet_string(OSSL_PKEY_PARAM_PUB_KEY, point.data, point.size),
        OSSL_PARAM_END,
    };
    EVP_PKEY *key = NULL;
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, "EC", NULL);
    if (context && EVP_PKEY_fromdata_init(context) == 1)
        EVP_PKEY_fromdata(context, &key, EVP_PKEY_PUBLIC_KEY, params);

    EVP_PKEY_CTX_free(context);
    return key;
}

static bool verifies(EVP_PKEY *key, const json_t *signature, const struct buffer *signed_form)
{
    CLEANUP(buffer_free) struct buffer der = {0};
    if (!decode_member(&der, signature, "sig"))
        return false;

    CLEANUP(free_context) EVP_MD_CTX *context = EVP_MD_CTX_new();
    if (!context || EVP_DigestVerifyInit(context, NULL, EVP_sha256(), NULL, key) != 1)
        return false;

    return EVP_DigestVerify(context, (const uint8_t *)der.data, der.size,
                            (const uint8_t *)signed_form->data, signed_form->size) == 1;
}

/* A signature's `keyid` is only a hint, so each is tried. */
static bool has_signed(const json_t *jwk, const json_t *signatures,
                       const struct buffer *signed_form)
{
    EVP_PKEY *key = import_public_key(jwk);
    if (!key)
        return false;

    bool found = false;
    for (size_t i = 0; !found && i < json_array_size(signatures); i++)
        found = verifies(key, json_array_get(signatures, i), signed_form);

    EVP_PKEY_free(key);
    return found;
}

bool dsse_open(const json_t *envelope, const json_t *jwks, struct buffer *payload,
               struct error *error)
{
    if (!json_text_is(envelope, "payloadType", PAYLOAD_TYPE) ||
        !decode_member(payload, envelope, "payload"))
        return fail(error, "it is not a DSSE envelope with an in-toto statement");

    const json_t *keys = json_object_get(jwks, "keys");
    const json_t *signatures = json_object_get(envelope, "signatures");
    if (json_array_size(keys) > KEYS_MAX || json_array_size(signatures) > SIGNATURES_MAX)
        return fail(error, "at most %d keys and %d signatures are tried", KEYS_MAX, SIGNATURES_MAX);

    CLEANUP(buffer_free) struct buffer signed_form = {0};
    append_signed_form(&signed_form, payload);
    for (size_t i = 0; i < json_array_size(keys); i++) {
        if (has_signed(json_array_get(keys, i), signatures, &signed_form))
            return true;
    }
    return fail(error, "its signature does not hold: it was changed, or another key made it (give "
                       "that signer's JWKS with --key)");
}
