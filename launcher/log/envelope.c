#include "launcher/log/envelope.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/process.h"
#include "base/text.h"
#include "launcher/log/receipt.h"
#include "policy/signer.h"

#define KEYS_MAX       64
#define SIGNATURES_MAX 8

static bool run_signer(const char *purpose, int output, struct error *error)
{
    CLEANUP(free_text) char *path = process_find_helper(AUDIT_PROGRAM, error);
    if (!path)
        return false;

    /* The environment says where the user's keys are. */
    const char *argv[] = {AUDIT_PROGRAM, PUBLIC_KEYS_COMMAND, purpose, NULL};
    const int fds[] = {-1, output, STDERR_FILENO};
    const struct spawn spawn = {path, argv, fds, ARRAY_COUNT(fds), environ};
    struct process signer;
    if (!process_spawn(&signer, &spawn, error))
        return false;

    if (process_wait(&signer) != 0)
        return fail(error, "cannot get your public %s key", purpose);
    return true;
}

bool public_keys(const char *purpose, struct buffer *jwks, struct error *error)
{
    CLEANUP(close_fd) int file = memory_file("keys", NULL, 0);
    if (file < 0)
        return fail_errno(error, "cannot read the public key");
    if (!run_signer(purpose, file, error))
        return false;

    if (lseek(file, 0, SEEK_SET) != 0 || !read_to_end(file, jwks, RECEIPT_SIZE_MAX))
        return fail_errno(error, "cannot read the public key");
    return true;
}

static void free_context(EVP_MD_CTX **context)
{
    EVP_MD_CTX_free(*context);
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

/* Fills an empty buffer with the payload. It may be used only if this is true: a key signed it. */
static bool read_payload(const json_t *envelope, const json_t *jwks, struct buffer *payload,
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

json_t *envelope_open(const json_t *envelope, const json_t *jwks, struct error *error)
{
    CLEANUP(buffer_free) struct buffer payload = {0};
    if (!read_payload(envelope, jwks, &payload, error))
        return NULL;

    json_auto_t *statement = json_parse_object(payload.data, payload.size, error);
    if (!statement)
        return NULL;

    json_t *predicate = json_object_get(statement, "predicate");
    if (!predicate || !json_text_is(statement, "_type", STATEMENT_TYPE) ||
        !json_text_is(statement, "predicateType", PREDICATE_TYPE)) {
        error_set(error, false, "it is not a receipt of a version that this cordon reads");
        return NULL;
    }
    return json_incref(predicate);
}
