#include "net/broker/credential/token.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "net/broker/echo/secrets.h"
#include "net/launcher_protocol.h"
#include "policy/target.h"

#define LIFETIME_MAX (365.0 * 24 * 3600)

void oauth_login_parse(struct oauth_login *login, const struct oauth *form, const char *secret)
{
    if (form->flow == OAUTH_CLIENT_CREDENTIALS) {
        login->client_secret = xstrdup(secret);
        return;
    }

    login->refresh_token = secret_copy_line(secret, 0);
    login->client_secret = secret_copy_line(secret, 1);
}

void oauth_login_wipe(struct oauth_login *login)
{
    secret_wipe(&login->client_secret);
    secret_wipe(&login->refresh_token);
}

/* A NULL value adds nothing. */
static void add_field(struct buffer *form, const char *name, const char *value)
{
    if (!value)
        return;
    buffer_printf(form, "%s%s=", form->size ? "&" : "", name);
    percent_encode(form, value, strlen(value), "");
}

/* RFC 6749 §2.3.1: unlike in plain Basic, each half is form-encoded first. */
static void add_basic_login(struct outgoing *request, const char *id, const char *secret)
{
    struct buffer pair = {0};
    percent_encode(&pair, id, strlen(id), "");
    buffer_append_text(&pair, ":");
    percent_encode(&pair, secret, strlen(secret), "");

    struct buffer value = {0};
    buffer_append_text(&value, "Basic ");
    base64_encode(&value, pair.data, pair.size);
    secret_wipe(&pair.data);
    head_add(&request->head, "Authorization", outgoing_keep(request, value.data));
}

void token_request_make(struct outgoing *request, const struct oauth *form,
                        const struct oauth_login *login, const char *authority, const char *target)
{
    const struct head start = {.method = "POST", .target = target};
    outgoing_init(request, &start, authority, (struct piece){0});
    head_add(&request->head, "Content-Type", "application/x-www-form-urlencoded");
    head_add(&request->head, "Accept", "application/json");
    head_add(&request->head, "User-Agent", "cordon");

    struct buffer body = {0};
    add_field(&body, "grant_type", login->refresh_token ? "refresh_token" : "client_credentials");
    add_field(&body, "refresh_token", login->refresh_token);
    add_field(&body, "scope", form->scope);
    add_field(&body, "audience", form->audience);
    add_field(&body, "resource", form->resource);

    if (login->client_secret && !form->login_in_body) {
        add_basic_login(request, form->client_id, login->client_secret);
    } else {
        add_field(&body, "client_id", form->client_id);
        add_field(&body, "client_secret", login->client_secret);
    }

    request->body = (struct piece){outgoing_keep(request, body.data), body.size};
    request->head.length = (int64_t)body.size;
    request->head.close = true;
}

/* Any other text of the server's might repeat the secret, and the error reaches the task. */
static const char *standard_error(const json_t *answer)
{
    static const char *const codes[] = {
        "invalid_request",     "invalid_client",         "invalid_grant",  "invalid_scope",
        "unauthorized_client", "unsupported_grant_type", "invalid_target", "access_denied",
    };
    for (size_t i = 0; i < ARRAY_COUNT(codes); i++)
        if (json_text_is(answer, "error", codes[i]))
            return codes[i];
    return "no usable access_token";
}

/* It goes into a header, where a line break would begin another. */
static char *copy_token(const json_t *answer, const char *name)
{
    const char *text = json_get_text(answer, name);
    if (!text || !*text || strlen(text) > NET_SECRET_MAX)
        return NULL;

    for (const char *at = text; *at; at++)
        if (*at < ' ' || *at > '~')
            return NULL;

    char *copy = xstrdup(text);
    explicit_bzero((char *)text, strlen(text));
    return copy;
}

/* Some servers give the number as a string. */
static time_t read_lifetime(const json_t *answer)
{
    const char *text = json_get_text(answer, "expires_in");
    double seconds = json_number_value(json_object_get(answer, "expires_in"));
    if (text)
        seconds = (double)strtol(text, NULL, 10);

    return seconds >= 1 ? (time_t)MIN(seconds, LIFETIME_MAX) : 0;
}

bool token_parse(struct token *token, const char *status, struct piece body, struct error *error)
{
    json_auto_t *answer = json_loadb(body.data, body.size, JSON_REJECT_DUPLICATES, NULL);
    if (status[0] == '2')
        token->access_token = copy_token(answer, "access_token");
    if (!token->access_token)
        return fail(error, "it answered with status %s and %s", status, standard_error(answer));

    token->refresh_token = copy_token(answer, "refresh_token");
    token->lifetime = read_lifetime(answer);
    return true;
}

void token_wipe(struct token *token)
{
    secret_wipe(&token->access_token);
    secret_wipe(&token->refresh_token);
}
