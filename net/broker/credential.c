#include "net/broker/credential.h"

#include <openssl/rand.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/base64.h"
#include "base/text.h"

void wallet_store(struct wallet *wallet, const struct credential *credential, const char *secret,
                  time_t expires)
{
    free(wallet->value);
    wallet->expires = expires;
    if (credential->kind == CREDENTIAL_SIGV4) {
        char *rest = wallet->value = xstrdup(secret);
        wallet->key.id = strsep(&rest, ":");
        wallet->key.secret = strsep(&rest, ":");
        wallet->key.token = rest && *rest ? rest : NULL;
        needles_add(&wallet->needles, wallet->key.secret);
        needles_add(&wallet->needles, rest ? rest : "");
        return;
    }
    needles_add(&wallet->needles, secret);
    if (credential->kind == CREDENTIAL_BASIC) {
        char *pair = xasprintf("%s:%s", credential->user, secret);
        struct buffer encoded = {0};
        base64_encode(&encoded, pair, strlen(pair));
        needles_add(&wallet->needles, encoded.data);
        wallet->value = xasprintf("Basic %s", encoded.data);
        buffer_free(&encoded);
        free(pair);
        return;
    }
    const char *format = credential->format, *hole = strstr(format, "{}");
    wallet->value = xasprintf("%.*s%s%s", (int)(hole - format), format, secret, hole + 2);
}

static bool mint(struct wallet *wallet, const struct grant *grant, const struct identity *identity,
                 time_t now, struct error *error)
{
    uint8_t random[16];
    char id[2 * sizeof random + 1];
    if (!identity->signer.pair || RAND_bytes(random, sizeof random) != 1)
        return fail(error, "there is no key to sign the task's identity with");
    text_hex(id, random, sizeof random);
    time_t lifetime = (time_t)((grant->credential.lifetime_ms + 999) / 1000);
    json_t *claims =
        json_pack("{ss ss ss sI sI ss ss ss ss*}", "iss", "cordon", "sub", identity->task, "aud",
                  grant->credential.audience, "iat", (json_int_t)now, "exp",
                  (json_int_t)now + lifetime, "jti", id, "image", identity->image, "grant",
                  grant->name, "checkpoint", identity->checkpoint);
    struct buffer token = {0};
    bool ok = signer_make_jwt(&identity->signer, claims, &token, error);
    if (ok)
        wallet_store(wallet, &grant->credential, token.data, now + (lifetime + 1) / 2);
    buffer_free(&token);
    json_decref(claims);
    return ok;
}

bool wallet_write_request(struct wallet *wallet, const struct grant *grant,
                          const struct identity *identity, struct head head,
                          const struct buffer *body, struct buffer *out, struct error *error)
{
    const struct credential *credential = &grant->credential;
    struct timespec clock;
    clock_gettime(CLOCK_REALTIME, &clock);
    time_t now = clock.tv_sec;
    bool stale = !wallet->value || (wallet->expires && now >= wallet->expires);
    if (stale && grant_needs_secret(grant))
        return fail(error, "the secret for %s has expired, and has not been renewed", grant->name);
    if (stale && credential->kind == CREDENTIAL_IDENTITY &&
        !mint(wallet, grant, identity, now, error))
        return false;

    struct signature signature = {0};
    if (credential->kind == CREDENTIAL_SIGV4)
        sigv4_sign(&head, body, credential, &wallet->key, now, &signature);
    else if (credential->kind != CREDENTIAL_NONE)
        head_add(&head, credential->header, wallet->value);
    buffer_printf(out, "%s %s HTTP/1.1\r\n", head.method, head.target);
    head_write_fields(&head, out);
    buffer_free(&signature.authorization);
    return true;
}
