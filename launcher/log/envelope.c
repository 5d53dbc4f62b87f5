#include "launcher/log/envelope.h"

#include <string.h>

#include "base/json.h"
#include "launcher/log/dsse.h"

#define STATEMENT_TYPE "https://in-toto.io/Statement/v1"
#define PREDICATE_TYPE "urn:cordon:receipt:v1"
#define HEAD_PREFIX    "sha256:"

json_t *public_keys(const char *purpose, struct error *error)
{
    CLEANUP(key_wipe) struct key key;
    if (!key_load(purpose, &key, error))
        return NULL;

    CLEANUP(signer_close) struct signer signer;
    if (!signer_open(&signer, &key, error))
        return NULL;

    json_t *jwk = json_loads(signer.jwk.data, 0, NULL);
    json_set_text(jwk, "kid", signer.id.data);
    json_set_text(jwk, "use", "sig");
    json_set_text(jwk, "alg", "ES256");
    return json_pack("{s[o]}", "keys", jwk);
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

json_t *envelope_make(const struct signer *signer, const json_t *facts, struct error *error)
{
    const char *head = json_get_text(facts, "log_head");
    if (!head || strncmp(head, HEAD_PREFIX, strlen(HEAD_PREFIX)) != 0) {
        error_set(error, false, "a receipt needs the task's audit log");
        return NULL;
    }

    json_t *subject = list_resources(json_object_get(facts, "files"), "after");
    json_array_append_new(subject, json_pack("{ss s{ss}}", "name", "audit log head", "digest",
                                             "sha256", head + strlen(HEAD_PREFIX)));
    json_auto_t *statement =
        json_pack("{ss so ss so}", "_type", STATEMENT_TYPE, "subject", subject, "predicateType",
                  PREDICATE_TYPE, "predicate", make_predicate(facts));

    CLEANUP(buffer_free) struct buffer payload = {0};
    json_append_line(&payload, statement);
    return dsse_seal(signer, &payload, error);
}

json_t *envelope_open(const json_t *envelope, const json_t *jwks, struct error *error)
{
    CLEANUP(buffer_free) struct buffer payload = {0};
    if (!dsse_open(envelope, jwks, &payload, error))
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
