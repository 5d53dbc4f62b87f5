#include "launcher/log/envelope.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "base/json.h"
#include "base/text.h"

#define PAYLOAD_TYPE   "application/vnd.in-toto+json"
#define STATEMENT_TYPE "https://in-toto.io/Statement/v1"
#define PREDICATE_TYPE "urn:cordon:receipt:v1"

#define KEYS_MAX       64
#define SIGNATURES_MAX 8
#define DER_SIZE_MAX   72

/* Appends the message's signature, in DER. */
static bool signer_sign(const struct signer *signer, const struct buffer *message,
                        struct buffer *out, struct error *error)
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

json_t *public_keys(const char *purpose, struct error *error)
{
    struct key key;
    struct signer signer;
    bool opened = key_load(purpose, &key, error) && signer_open(&signer, &key, error);
    explicit_bzero(&key, sizeof key);
    if (!opened)
        return NULL;
    json_t *jwk = json_loads(signer.jwk.data, 0, NULL);
    json_object_update_new(
        jwk, json_pack("{ss ss ss}", "kid", signer.id.data, "use", "sig", "alg", "ES256"));
    signer_close(&signer);
    return json_pack("{s[o]}", "keys", jwk);
}

/* DSSE's pre-authentication encoding: what is signed. */
static void append_signed_form(struct buffer *out, const struct buffer *payload)
{
    buffer_printf(out, "DSSEv1 %zu " PAYLOAD_TYPE " %zu ", strlen(PAYLOAD_TYPE), payload->size);
    buffer_append(out, payload->data, payload->size);
}

/* A new list of the file grants that have digests under `when`. Host paths are left out. */
static json_t *list_resources(json_t *files, const char *when)
{
    json_t *list = json_array(), *file;
    const char *name;
    json_object_foreach (files, name, file)
        if (json_object_get(file, when))
            json_array_append_new(list, json_pack("{ss sO s{sO}}", "name", name, "digest",
                                                  json_object_get(file, when), "annotations",
                                                  "kind", json_object_get(file, "kind")));
    return list;
}

static json_t *make_statement(const json_t *facts, const char *head)
{
    static const char *const local_keys[] = {"files", "log", "log_base64", "message",
                                             "message_base64"};
    json_t *predicate = json_deep_copy(facts), *files = json_object_get(facts, "files");
    for (size_t i = 0; i < ARRAY_COUNT(local_keys); i++)
        json_object_del(predicate, local_keys[i]);
    json_object_set_new(predicate, "inputs", list_resources(files, "before"));
    json_object_set_new(predicate, "outputs", list_resources(files, "after"));

    json_t *subject = list_resources(files, "after");
    json_array_append_new(subject, json_pack("{ss s{ss}}", "name", "audit log head", "digest",
                                             "sha256", head + strlen("sha256:")));
    return json_pack("{ss so ss so}", "_type", STATEMENT_TYPE, "subject", subject, "predicateType",
                     PREDICATE_TYPE, "predicate", predicate);
}

static json_t *base64_string(const struct buffer *bytes)
{
    struct buffer text = {0};
    base64_encode(&text, bytes->data, bytes->size);
    json_t *string = json_string(text.data);
    buffer_free(&text);
    return string;
}

json_t *envelope_make(const struct signer *signer, const json_t *facts, struct error *error)
{
    const char *head = json_get_text(facts, "log_head");
    if (!head || strncmp(head, "sha256:", strlen("sha256:")) != 0) {
        error_set(error, false, "a receipt needs the task's audit log");
        return NULL;
    }
    struct buffer payload = {0}, signed_form = {0}, signature = {0};
    json_t *statement = make_statement(facts, head), *envelope = NULL;
    json_append_line(&payload, statement);
    append_signed_form(&signed_form, &payload);
    if (signer_sign(signer, &signed_form, &signature, error))
        envelope = json_pack("{ss so s[{ss so}]}", "payloadType", PAYLOAD_TYPE, "payload",
                             base64_string(&payload), "signatures", "keyid", signer->id.data, "sig",
                             base64_string(&signature));
    json_decref(statement);
    buffer_free(&signature);
    buffer_free(&signed_form);
    buffer_free(&payload);
    return envelope;
}

/* Takes either alphabet, with or without padding, as DSSE asks and a JWK needs. */
static bool decode_member(struct buffer *out, const json_t *object, const char *name)
{
    const char *text = json_get_text(object, name);
    struct buffer plain = {0};
    for (const char *at = text ?: ""; *at; at++)
        buffer_append(&plain, *at == '-' ? "+" : *at == '_' ? "/" : at, 1);
    buffer_append(&plain, "===", -plain.size % 4);
    bool decoded = text && base64_decode(out, plain.data, plain.size);
    buffer_free(&plain);
    return decoded;
}

/* NULL if the point is not on the curve. */
static EVP_PKEY *import_public_key(const struct buffer *point)
{
    OSSL_PARAM params[] = {
        OSSL_PARAM_utf8_string(OSSL_PKEY_PARAM_GROUP_NAME, SIGNER_CURVE, strlen(SIGNER_CURVE)),
        OSSL_PARAM_octet_string(OSSL_PKEY_PARAM_PUB_KEY, point->data, point->size), OSSL_PARAM_END};
    EVP_PKEY *key = NULL;
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, "EC", NULL);
    if (context && EVP_PKEY_fromdata_init(context) == 1)
        EVP_PKEY_fromdata(context, &key, EVP_PKEY_PUBLIC_KEY, params);
    EVP_PKEY_CTX_free(context);
    return key;
}

static bool is_signed_by(const json_t *jwk, const json_t *signature,
                         const struct buffer *signed_form)
{
    struct buffer point = {0}, der = {0};
    buffer_append_text(&point, "\4");
    EVP_PKEY *key = decode_member(&point, jwk, "x") && decode_member(&point, jwk, "y") &&
                            point.size == SIGNER_POINT_SIZE
                        ? import_public_key(&point)
                        : NULL;
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool valid = key && context && decode_member(&der, signature, "sig") &&
                 EVP_DigestVerifyInit(context, NULL, EVP_sha256(), NULL, key) == 1 &&
                 EVP_DigestVerify(context, (const uint8_t *)der.data, der.size,
                                  (const uint8_t *)signed_form->data, signed_form->size) == 1;
    EVP_MD_CTX_free(context);
    EVP_PKEY_free(key);
    buffer_free(&der);
    buffer_free(&point);
    return valid;
}

static bool check_signatures(const json_t *envelope, const struct buffer *payload,
                             const json_t *jwks, struct error *error)
{
    const json_t *keys = json_object_get(jwks, "keys");
    const json_t *signatures = json_object_get(envelope, "signatures");
    if (json_array_size(keys) > KEYS_MAX || json_array_size(signatures) > SIGNATURES_MAX)
        return fail(error, "at most %d keys and %d signatures are tried", KEYS_MAX, SIGNATURES_MAX);
    struct buffer signed_form = {0};
    append_signed_form(&signed_form, payload);
    bool valid = false;
    for (size_t i = 0; i < json_array_size(keys); i++)
        for (size_t j = 0; !valid && j < json_array_size(signatures); j++)
            valid =
                is_signed_by(json_array_get(keys, i), json_array_get(signatures, j), &signed_form);
    buffer_free(&signed_form);
    return valid || fail(error, "its signature does not hold: it was changed, or another key made "
                                "it (give that signer's JWKS with --key)");
}

static bool has_text(const json_t *object, const char *name, const char *text)
{
    return strcmp(json_get_text(object, name) ?: "", text) == 0;
}

json_t *envelope_open(const json_t *envelope, const json_t *jwks, struct error *error)
{
    struct buffer payload = {0};
    json_t *statement = NULL, *predicate = NULL;
    if (!has_text(envelope, "payloadType", PAYLOAD_TYPE) ||
        !decode_member(&payload, envelope, "payload"))
        error_set(error, false, "it is not a DSSE envelope with an in-toto statement");
    else if (check_signatures(envelope, &payload, jwks, error))
        statement = json_parse_object(payload.data, payload.size, error);
    if (has_text(statement, "_type", STATEMENT_TYPE) &&
        has_text(statement, "predicateType", PREDICATE_TYPE))
        predicate = json_incref(json_object_get(statement, "predicate"));
    if (statement && !predicate)
        error_set(error, false, "it is not a receipt of a version that this cordon reads");
    json_decref(statement);
    buffer_free(&payload);
    return predicate;
}

int receipt_helper_main(void)
{
    struct key key;
    struct signer signer = {0};
    struct buffer text = {0};
    struct error error;
    json_t *facts = NULL, *envelope = NULL;
    bool written = ((read_exactly(STDIN_FILENO, &key, sizeof key) &&
                     read_to_end(STDIN_FILENO, &text, RECEIPT_SIZE_MAX / 2)) ||
                    fail_errno(&error, "cannot read the facts for the receipt")) &&
                   signer_open(&signer, &key, &error) &&
                   (facts = json_parse_object(text.data, text.size, &error)) &&
                   (envelope = envelope_make(&signer, facts, &error)) &&
                   (json_write_line(STDOUT_FILENO, envelope) ||
                    fail_errno(&error, "cannot write the receipt"));
    if (!written)
        say("%s", error.text);
    json_decref(envelope);
    json_decref(facts);
    signer_close(&signer);
    buffer_free(&text);
    return written ? EXIT_SUCCESS : STATUS_REFUSED;
}
