/*
 * A credential is added as a request leaves, after it has been judged, logged and approved. So no
 * record, plan or prompt ever holds one. Every text that is sent as a credential is first put in
 * `hidden`, so that an echo of it is masked.
 */
#include "net/broker/credential/credential.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "net/broker/credential/sigv4.h"

/* The text that takes the place of "{}" in the header. The caller wipes it. */
static char *header_text(const struct keeper *keeper)
{
    const struct credential *form = &keeper->grant->credential;
    if (form->kind != CREDENTIAL_BASIC)
        return xstrdup(keeper->secret);

    /* RFC 7617 */
    CLEANUP(secret_wipe) char *pair = xasprintf("%s:%s", form->user, keeper->secret);
    struct buffer encoded = {0};
    base64_encode(&encoded, pair, strlen(pair));
    return encoded.data;
}

void credential_store(struct keeper *keeper, const char *secret, time_t expires)
{
    secret_wipe(&keeper->secret);
    keeper->secret = xstrdup(secret);
    keeper->expires = expires;

    /* An AWS key's id is no secret, and is in many answers. */
    bool aws = keeper->grant->credential.kind == CREDENTIAL_SIGV4;
    CLEANUP(secret_wipe) char *first = aws ? sigv4_copy_part(secret, AWS_KEY) : xstrdup(secret);
    CLEANUP(secret_wipe)
    char *second = aws ? sigv4_copy_part(secret, AWS_TOKEN) : header_text(keeper);
    secrets_add(&keeper->hidden, first);
    secrets_add(&keeper->hidden, second);
}

#define TOKEN_ID_SIZE 16

static json_t *make_claims(const struct identity *identity, const struct grant *grant, time_t now,
                           time_t lifetime)
{
    uint8_t random[TOKEN_ID_SIZE];
    char id[2 * TOKEN_ID_SIZE + 1];
    random_fill(random, sizeof random);
    text_hex(id, random, sizeof random);

    /* clang-format off */
    return json_pack("{ss ss ss sI sI ss ss ss ss*}",
                     "iss", "cordon",
                     "sub", identity->task,
                     "aud", grant->credential.audience,
                     "iat", (json_int_t)now,
                     "exp", (json_int_t)now + lifetime,
                     "jti", id,
                     "image", identity->image,
                     "grant", grant->name,
                     "checkpoint", identity->checkpoint);
    /* clang-format on */
}

static bool renew_identity(struct keeper *keeper, time_t now, struct error *error)
{
    const struct identity *identity = keeper->identity;
    if (!identity->signer.pair)
        return fail(error, "there is no key to sign the task's identity with");

    time_t lifetime = (time_t)((keeper->grant->credential.lifetime_ms + 999) / 1000);
    json_auto_t *claims = make_claims(identity, keeper->grant, now, lifetime);
    struct buffer token = {0};
    bool made = signer_make_jwt(&identity->signer, claims, &token, error);
    if (made)
        credential_store(keeper, token.data, now + (lifetime + 1) / 2);

    secret_wipe(&token.data);
    return made;
}

static bool ensure_fresh(struct keeper *keeper, time_t now, struct error *error)
{
    if (keeper->secret && (!keeper->expires || now < keeper->expires))
        return true;

    if (keeper->grant->credential.kind == CREDENTIAL_IDENTITY)
        return renew_identity(keeper, now, error);
    return fail(error, "the secret for %s has expired, and has not been renewed",
                keeper->grant->name);
}

static void add_header(const struct keeper *keeper, struct outgoing *request)
{
    const struct credential *form = &keeper->grant->credential;
    const char *hole = strstr(form->format, "{}");

    CLEANUP(secret_wipe) char *text = header_text(keeper);
    request->credential =
        xasprintf("%.*s%s%s", (int)(hole - form->format), form->format, text, hole + strlen("{}"));
    head_add(&request->head, form->header, request->credential);
}

bool credential_add(struct keeper *keeper, struct outgoing *request, struct failure *failure)
{
    const struct credential *form = &keeper->grant->credential;
    if (form->kind == CREDENTIAL_NONE)
        return true;

    time_t now = (time_t)(clock_ns(CLOCK_REALTIME) / NS_PER_SECOND);
    struct error error;
    if (!ensure_fresh(keeper, now, &error))
        return give_up(failure, "%s", error.text);

    head_add(&request->head, "Accept-Encoding", "identity");
    if (form->kind != CREDENTIAL_SIGV4)
        add_header(keeper, request);
    else if (!sigv4_sign(request, form, keeper->secret, now, &error))
        return give_up(failure, "%s", error.text);
    return true;
}

void outgoing_free(struct outgoing *request)
{
    secret_wipe(&request->credential);
    secret_wipe(&request->token);
    buffer_free(&request->body_copy);
}
