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

/* RFC 7617. The caller wipes the result. */
static char *encode_basic(const char *user, const char *password)
{
    CLEANUP(secret_wipe) char *pair = xasprintf("%s:%s", user, password);
    struct buffer encoded = {0};

    base64_encode(&encoded, pair, strlen(pair));
    return encoded.data;
}

static void hide_basic(struct keeper *keeper)
{
    CLEANUP(secret_wipe)
    char *encoded = encode_basic(keeper->grant->credential.user, keeper->secret);
    secrets_add(&keeper->hidden, keeper->secret);
    secrets_add(&keeper->hidden, encoded);
}

/* The key's id is no secret, and is in many of AWS's answers. */
static void hide_aws_key(struct keeper *keeper)
{
    CLEANUP(aws_key_wipe) struct aws_key key = aws_key_parse(keeper->secret);
    secrets_add(&keeper->hidden, key.secret);
    secrets_add(&keeper->hidden, key.token);
}

static void hide_lines(struct keeper *keeper)
{
    for (size_t i = 0; i < keeper->grant->credential.header_count; i++) {
        CLEANUP(secret_wipe) char *line = secret_copy_line(keeper->secret, i);
        secrets_add(&keeper->hidden, line);
    }
}

static void hide_secret(struct keeper *keeper)
{
    switch (keeper->grant->credential.kind) {
    case CREDENTIAL_HEADER:
    case CREDENTIAL_QUERY:
    case CREDENTIAL_IDENTITY:
        secrets_add(&keeper->hidden, keeper->secret);
        break;
    case CREDENTIAL_HEADERS:
        hide_lines(keeper);
        break;
    case CREDENTIAL_BASIC:
        hide_basic(keeper);
        break;
    case CREDENTIAL_SIGV4:
        hide_aws_key(keeper);
        break;
    case CREDENTIAL_OAUTH:
        if (keeper->oauth.access_token)
            secrets_add(&keeper->hidden, keeper->oauth.access_token);
        break;
    case CREDENTIAL_CERTIFICATE: /* its key never leaves the broker */
    case CREDENTIAL_NONE:
        break;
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

static bool renew_identity(struct keeper *keeper, time_t now, struct failure *failure)
{
    time_t lifetime = (time_t)((keeper->grant->credential.lifetime_ms + 999) / 1000);
    struct error error;

    CLEANUP(secret_wipe)
    char *token = identity_mint(keeper->identity, keeper->grant, now, lifetime, &error);
    if (!token)
        return give_up(failure, "%s", error.text);

    return credential_store(keeper, token, now + (lifetime + 1) / 2, &error);
}

static bool ensure_fresh(struct keeper *keeper, time_t now, struct failure *failure)
{
    if (keeper->secret && (!keeper->expires || now < keeper->expires))
        return true;

    if (keeper->grant->credential.kind == CREDENTIAL_IDENTITY)
        return renew_identity(keeper, now, failure);
    return give_up(failure, "the secret for %s has expired, and has not been renewed",
                   keeper->grant->name);
}

/* The format has "{}" exactly once. */
static void set_formatted(struct outgoing *request, const char *header, const char *format,
                          const char *secret)
{
    const char *hole = strstr(format, "{}");
    CLEANUP(secret_wipe)
    char *value = xasprintf("%.*s%s%s", (int)(hole - format), format, secret, hole + strlen("{}"));
    outgoing_set(request, header, value);
}

static void add_basic(const struct keeper *keeper, struct outgoing *request)
{
    const struct credential *form = &keeper->grant->credential;
    CLEANUP(secret_wipe) char *encoded = encode_basic(form->user, keeper->secret);
    set_formatted(request, form->header, "Basic {}", encoded);
}

static bool add_signature(const struct keeper *keeper, struct outgoing *request, time_t now,
                          struct failure *failure)
{
    CLEANUP(aws_key_wipe) struct aws_key key = aws_key_parse(keeper->secret);
    struct error error;

    if (!sigv4_sign(request, &keeper->grant->credential, &key, now, &error))
        return give_up(failure, "%s", error.text);
    return true;
}

static void add_headers(const struct keeper *keeper, struct outgoing *request)
{
    const struct credential *form = &keeper->grant->credential;
    for (size_t i = 0; i < form->header_count; i++) {
        CLEANUP(secret_wipe) char *line = secret_copy_line(keeper->secret, i);
        set_formatted(request, form->headers[i].name, form->headers[i].format, line);
    }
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

static bool add_access_token(struct keeper *keeper, struct outgoing *request, time_t now,
                             struct failure *failure)
{
    const char *token = oauth_get_token(&keeper->oauth, now, failure);
    if (!token)
        return false;

    set_formatted(request, keeper->grant->credential.header, BEARER "{}", token);
    return true;
}

static bool add_secret(struct keeper *keeper, struct outgoing *request, time_t now,
                       struct failure *failure)
{
    const struct credential *form = &keeper->grant->credential;
    switch (form->kind) {
    case CREDENTIAL_HEADER:
    case CREDENTIAL_IDENTITY:
        set_formatted(request, form->header, form->format, keeper->secret);
        break;
    case CREDENTIAL_HEADERS:
        add_headers(keeper, request);
        break;
    case CREDENTIAL_BASIC:
        add_basic(keeper, request);
        break;
    case CREDENTIAL_QUERY:
        add_parameter(keeper, request);
        break;
    case CREDENTIAL_SIGV4:
        return add_signature(keeper, request, now, failure);
    case CREDENTIAL_OAUTH:
        return add_access_token(keeper, request, now, failure);
    case CREDENTIAL_CERTIFICATE: /* TLS presents it */
    case CREDENTIAL_NONE:
        break;
    }
    return true;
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
    if (keeper->grant->credential.kind == CREDENTIAL_NONE)
        return true;

    struct cookie_place place = {host, request->head.target, unix_now()};
    if (!ensure_fresh(keeper, place.now, failure))
        return false;

    head_add(&request->head, "Accept-Encoding", "identity");
    if (!add_secret(keeper, request, place.now, failure))
        return false;
    add_cookies(keeper, &place, request);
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
    take_cookies(keeper, &place, response);

    /* RFC 6750 §3.1. gRPC's word for it is UNAUTHENTICATED. */
    bool refused =
        strcmp(response->status, "401") == 0 || head_lists(response, "grpc-status", "16");
    if (form->kind != CREDENTIAL_OAUTH || !refused)
        return false;

    oauth_discard(&keeper->oauth, head_find(&request->head, form->header) + strlen(BEARER));
    return true;
}
