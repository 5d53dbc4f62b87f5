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
#include "policy/target.h"

#define BEARER "Bearer "

static time_t unix_now(void)
{
    return (time_t)(clock_ns(CLOCK_REALTIME) / NS_PER_SECOND);
}

/* The text that takes the place of "{}" in the header with this index. The caller wipes it. */
static char *header_text(const struct keeper *keeper, size_t index)
{
    const struct credential *form = &keeper->grant->credential;
    if (form->kind == CREDENTIAL_OAUTH)
        return keeper->oauth.access_token ? xstrdup(keeper->oauth.access_token) : NULL;
    if (form->kind != CREDENTIAL_BASIC)
        return secret_copy_line(keeper->secret, index);

    /* RFC 7617 */
    CLEANUP(secret_wipe) char *pair = xasprintf("%s:%s", form->user, keeper->secret);
    struct buffer encoded = {0};
    base64_encode(&encoded, pair, strlen(pair));
    return encoded.data;
}

/* A certificate's key never leaves the broker. An AWS key's id is no secret, and is in many
 * answers. */
static void hide_secret(struct keeper *keeper)
{
    const struct credential *form = &keeper->grant->credential;
    for (size_t i = 0; i < form->header_count && form->headers[i].format; i++) {
        CLEANUP(secret_wipe) char *text = header_text(keeper, i);
        secrets_add(&keeper->hidden, text);
    }

    if (form->kind == CREDENTIAL_BASIC || form->kind == CREDENTIAL_QUERY)
        secrets_add(&keeper->hidden, keeper->secret);
    if (form->kind == CREDENTIAL_SIGV4) {
        CLEANUP(secret_wipe) char *key = secret_copy_part(keeper->secret, ":", 1, false);
        CLEANUP(secret_wipe) char *token = secret_copy_part(keeper->secret, ":", 2, true);
        secrets_add(&keeper->hidden, key);
        secrets_add(&keeper->hidden, token);
    }
}

bool credential_store(struct keeper *keeper, const char *secret, time_t expires,
                      struct error *error)
{
    keeper->expires = expires;
    if (keeper->secret && strcmp(keeper->secret, secret) == 0)
        return true;

    secret_wipe(&keeper->secret);
    keeper->secret = xstrdup(secret);
    hide_secret(keeper);

    enum credential_kind kind = keeper->grant->credential.kind;
    if (kind == CREDENTIAL_OAUTH)
        oauth_set_secret(&keeper->oauth, secret);
    if (kind == CREDENTIAL_CERTIFICATE && !tls_set_certificate(keeper->tls, secret, error))
        return fail(error, "the secret for %s: %s", keeper->grant->name, error->text);
    return true;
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
        made = credential_store(keeper, token.data, now + (lifetime + 1) / 2, error);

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

static void add_parameter(const struct keeper *keeper, struct outgoing *request)
{
    const char *target = request->head.target;
    if (target[0] != '/')
        return;

    struct buffer with_key = {0};
    buffer_printf(&with_key, "%s%c%s=", target, strchr(target, '?') ? '&' : '?',
                  keeper->grant->credential.parameter);
    percent_encode(&with_key, keeper->secret, strlen(keeper->secret), "");
    request->head.target = outgoing_keep(request, with_key.data);
}

static void add_headers(const struct keeper *keeper, struct outgoing *request)
{
    const struct credential *form = &keeper->grant->credential;
    for (size_t i = 0; i < form->header_count && form->headers[i].format; i++) {
        const char *format = form->headers[i].format;
        const char *hole = strstr(format, "{}");

        CLEANUP(secret_wipe) char *text = header_text(keeper, i);
        char *value =
            xasprintf("%.*s%s%s", (int)(hole - format), format, text, hole + strlen("{}"));
        head_add(&request->head, form->headers[i].name, outgoing_keep(request, value));
    }
}

static void add_cookies(const struct keeper *keeper, const struct cookie_place *place,
                        struct outgoing *request)
{
    struct buffer value = {0};
    if (!jar_write_header(&keeper->jar, place, &request->head, &value))
        return;

    head_remove(&request->head, "Cookie");
    head_add(&request->head, "Cookie", outgoing_keep(request, value.data));
}

bool credential_add(struct keeper *keeper, const char *host, struct outgoing *request,
                    struct failure *failure)
{
    const struct credential *form = &keeper->grant->credential;
    if (form->kind == CREDENTIAL_NONE)
        return true;

    struct cookie_place place = {host, request->head.target, unix_now()};
    struct error error;
    if (!ensure_fresh(keeper, place.now, &error))
        return give_up(failure, "%s", error.text);
    if (form->kind == CREDENTIAL_OAUTH && !oauth_ensure_token(&keeper->oauth, place.now, failure))
        return false;

    head_add(&request->head, "Accept-Encoding", "identity");
    add_headers(keeper, request);
    add_cookies(keeper, &place, request);
    if (form->kind == CREDENTIAL_QUERY)
        add_parameter(keeper, request);

    if (form->kind == CREDENTIAL_SIGV4 &&
        !sigv4_sign(request, form, keeper->secret, place.now, &error))
        return give_up(failure, "%s", error.text);
    return true;
}

/* A framework may show the value as it has parsed it: unquoted and percent-decoded. */
static void hide_cookie(struct keeper *keeper, const struct cookie *cookie)
{
    if (!cookie_is_login(cookie))
        return;

    const char *start = cookie->value + strspn(cookie->value, "\"");
    CLEANUP(secret_wipe) char *value = xstrndup(start, strcspn(start, "\""));
    if (strlen(value) >= SECRET_MASKED_MIN)
        secrets_add(&keeper->hidden, value);

    size_t size = percent_decode(value, strlen(value));
    value[size] = '\0';
    if (size >= SECRET_MASKED_MIN && size == strlen(value) && http_is_text(value, size))
        secrets_add(&keeper->hidden, value);
}

/* However many cookies a server sets, they must not push what is still in use out of `hidden`. */
static void keep_current_secrets_hidden(struct keeper *keeper)
{
    if (keeper->hidden.count < SECRETS_MAX)
        return;

    for (size_t i = 0; i < keeper->jar.count; i++)
        hide_cookie(keeper, &keeper->jar.items[i]);
    hide_secret(keeper);
}

/* Returns whether the guest may have it all the same. */
static bool take_cookie(struct keeper *keeper, const char *header, const struct cookie_place *place)
{
    struct cookie cookie;
    if (!cookie_parse(&cookie, header, place))
        return false;
    if (cookie_is_csrf_token(&cookie)) {
        cookie_free(&cookie);
        return true;
    }

    hide_cookie(keeper, &cookie);
    jar_store(&keeper->jar, &cookie, place->now);
    keep_current_secrets_hidden(keeper);
    return false;
}

static void take_cookies(struct keeper *keeper, const struct cookie_place *place,
                         struct head *response)
{
    size_t kept = 0;
    for (size_t i = 0; i < response->count; i++) {
        struct header header = response->fields[i];
        bool passes = true;
        if (strcasecmp(header.name, "Set-Cookie") == 0)
            passes = take_cookie(keeper, header.value, place);
        if (passes)
            response->fields[kept++] = header;
    }
    response->count = kept;
}

bool credential_read_answer(struct keeper *keeper, const char *host, const struct outgoing *request,
                            struct head *response)
{
    const struct credential *form = &keeper->grant->credential;
    if (form->kind == CREDENTIAL_NONE)
        return false;

    struct cookie_place place = {host, request->head.target, unix_now()};
    /* Guard: cookie-jar */
    take_cookies(keeper, &place, response);

    /* RFC 6750 §3.1. gRPC's word for it is UNAUTHENTICATED. */
    bool refused =
        strcmp(response->status, "401") == 0 || head_lists(response, "grpc-status", "16");
    if (form->kind != CREDENTIAL_OAUTH || !refused)
        return false;

    oauth_discard(&keeper->oauth,
                  head_find(&request->head, form->headers[0].name) + strlen(BEARER));
    return true;
}
