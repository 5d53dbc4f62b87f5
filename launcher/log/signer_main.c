/*
 * cordon-audit: signs receipts, and gives the public half of a key (launcher/log/receipt.h). It is
 * a program of its own so that the commands which read logs and receipts never hold a private key.
 */
#include <stdlib.h>
#include <unistd.h>

#include "base/json.h"
#include "base/text.h"
#include "launcher/log/confine.h"
#include "launcher/log/format.h"
#include "launcher/log/receipt.h"
#include "policy/signer.h"

#define HEAD_PREFIX  "sha256:"
#define DER_SIZE_MAX 72 /* of a signature on P-256 */

static json_t *base64_string(const void *bytes, size_t size)
{
    CLEANUP(buffer_free) struct buffer text = {0};

    base64_encode(&text, bytes, size);
    return json_string(text.data);
}

/* Returns a new envelope, or NULL. */
static json_t *seal(const struct signer *signer, const struct buffer *payload, struct error *error)
{
    CLEANUP(buffer_free) struct buffer signed_form = {0};
    append_signed_form(&signed_form, payload);
    ECDSA_SIG *signature = signer_sign(signer, &signed_form);

    uint8_t der[DER_SIZE_MAX];
    uint8_t *end = der;
    int size = signature ? i2d_ECDSA_SIG(signature, &end) : 0;
    ECDSA_SIG_free(signature);
    if (size <= 0)
        return fail_null(error, "OpenSSL cannot sign");

    return json_pack("{ss so s[{ss so}]}", "payloadType", PAYLOAD_TYPE, "payload",
                     base64_string(payload->data, payload->size), "signatures", "keyid",
                     signer->id.data, "sig", base64_string(der, (size_t)size));
}

/* A new list of the file grants that have digests under `when`. Host paths are left out. */
static json_t *list_resources(json_t *files, const char *when)
{
    json_t *list = json_array();
    const char *name;
    json_t *file;

    json_object_foreach (files, name, file) {
        json_t *digests = json_object_get(file, when);
        if (!digests)
            continue;

        json_t *resource = json_pack("{ss sO s{sO}}", "name", name, "digest", digests,
                                     "annotations", "kind", json_object_get(file, "kind"));
        json_array_append_new(list, resource);
    }
    return list;
}

static json_t *make_predicate(const json_t *facts)
{
    /* A receipt is for others to read, and these may hold paths of the host's. */
    static const char *const local_keys[] = {"files", "log", "log_base64", "message",
                                             "message_base64"};
    json_t *files = json_object_get(facts, "files");
    json_t *predicate = json_deep_copy(facts);

    for (size_t i = 0; i < ARRAY_COUNT(local_keys); i++)
        json_object_del(predicate, local_keys[i]);
    json_object_set_new(predicate, "inputs", list_resources(files, "before"));
    json_object_set_new(predicate, "outputs", list_resources(files, "after"));
    return predicate;
}

static json_t *make_envelope(const struct signer *signer, const json_t *facts, struct error *error)
{
    const char *head = json_get_text(facts, "log_head");
    if (!head || strncmp(head, HEAD_PREFIX, strlen(HEAD_PREFIX)) != 0)
        return fail_null(error, "a receipt needs the task's audit log");

    json_t *subject = list_resources(json_object_get(facts, "files"), "after");
    json_array_append_new(subject, json_pack("{ss s{ss}}", "name", "audit log head", "digest",
                                             "sha256", head + strlen(HEAD_PREFIX)));
    json_auto_t *statement =
        json_pack("{ss so ss so}", "_type", STATEMENT_TYPE, "subject", subject, "predicateType",
                  PREDICATE_TYPE, "predicate", make_predicate(facts));

    CLEANUP(buffer_free) struct buffer payload = {0};
    json_append_line(&payload, statement);
    return seal(signer, &payload, error);
}

static bool read_signer(struct signer *signer, struct error *error)
{
    CLEANUP(key_wipe) struct key key;

    if (!read_exactly(STDIN_FILENO, &key, sizeof key))
        return fail_errno(error, "cannot read the key for the receipt");
    return signer_open(signer, &key, error);
}

static bool sign_receipt(struct error *error)
{
    /* The facts have not been read yet. */
    if (!audit_confine(error))
        return false;

    CLEANUP(signer_close) struct signer signer = {0};
    if (!read_signer(&signer, error))
        return false;

    /* base64 and the envelope must fit too. */
    CLEANUP(buffer_free) struct buffer text = {0};
    if (!read_to_end(STDIN_FILENO, &text, RECEIPT_SIZE_MAX / 2))
        return fail_errno(error, "cannot read the facts for the receipt");
    json_auto_t *facts = json_parse_object(text.data, text.size, error);
    if (!facts)
        return false;

    json_auto_t *envelope = make_envelope(&signer, facts, error);
    if (!envelope)
        return false;
    if (!json_write_line(STDOUT_FILENO, envelope))
        return fail_errno(error, "cannot write the receipt");
    return true;
}

static bool print_public_keys(const char *purpose, struct error *error)
{
    CLEANUP(key_wipe) struct key key;
    if (!key_load(purpose, &key, error))
        return false;

    CLEANUP(signer_close) struct signer signer;
    if (!signer_open(&signer, &key, error))
        return false;

    json_t *jwk = json_loads(signer.jwk.data, 0, NULL);
    json_set_text(jwk, "kid", signer.id.data);
    json_set_text(jwk, "use", "sig");
    json_set_text(jwk, "alg", "ES256");

    json_auto_t *jwks = json_pack("{s[o]}", "keys", jwk);
    if (!json_write_line(STDOUT_FILENO, jwks))
        return fail_errno(error, "cannot write the public key");
    return true;
}

int main(int argc, char **argv)
{
    struct error error = {"this program is for cordon's own use"};
    bool done = false;

    if (argc == 2 && strcmp(argv[1], RECEIPT_COMMAND) == 0)
        done = sign_receipt(&error);
    else if (argc == 3 && strcmp(argv[1], PUBLIC_KEYS_COMMAND) == 0)
        done = print_public_keys(argv[2], &error);

    if (!done)
        say("%s", error.text);
    return done ? EXIT_SUCCESS : STATUS_REFUSED;
}
