/*
 * One fiber fetches a token, and every request that needs one waits for it. No request can cancel
 * that fiber: a server may replace the refresh token, and to drop its answer would lose the login.
 *
 * The token endpoint is reached as any server is: by a checked address, under a verified
 * certificate, and only once the log has a record of it.
 */
#include "net/broker/credential/oauth.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "net/broker/upstream/upstream.h"
#include "net/launcher_protocol.h"
#include "policy/target.h"

#define ANSWER_MAX      (64 * KIB)
#define RENEW_EARLY_MAX 300 /* seconds before a token runs out */

bool oauth_open(struct oauth_client *client, const struct network *network,
                const char *granted_host, struct error *error)
{
    const struct oauth *form = &client->grant->credential.oauth;

    /* table_decode has checked the URL. */
    client->target = url_parse(form->url, &client->endpoint);

    /* The grant's `address` says where the grant's own host is, and no other. */
    const char *address = form->address;
    if (!address && host_matches(granted_host, client->endpoint.host))
        address = client->grant->address;
    return dialler_open(&client->dialler, network, client->grant, address, error);
}

/* These never go to the grant's server, so a short one need not fail its answers. */
static void hide_login(struct oauth_client *client)
{
    const char *const texts[] = {client->client_secret, client->refresh_token};
    for (size_t i = 0; i < ARRAY_COUNT(texts); i++)
        if (texts[i] && strlen(texts[i]) >= SECRET_MASKED_MIN)
            secrets_add(client->hidden, texts[i]);
}

void oauth_set_secret(struct oauth_client *client, const char *secret)
{
    secret_wipe(&client->client_secret);
    secret_wipe(&client->refresh_token);
    secret_wipe(&client->access_token);

    bool refreshes = client->grant->credential.oauth.flow == OAUTH_REFRESH_TOKEN;
    if (refreshes)
        client->refresh_token = secret_copy_line(secret, 0);
    client->client_secret = secret_copy_line(secret, refreshes ? 1 : 0);
    hide_login(client);
}

#define LIFETIME_MAX (365.0 * 24 * 3600)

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

/* outgoing_free must follow. */
static void token_request_make(struct outgoing *request, const struct oauth_client *client,
                               const char *authority)
{
    const struct oauth *form = &client->grant->credential.oauth;
    const struct head start = {.method = "POST", .target = client->target};
    outgoing_init(request, &start, authority, (struct piece){0});
    head_add(&request->head, "Content-Type", "application/x-www-form-urlencoded");
    head_add(&request->head, "Accept", "application/json");
    head_add(&request->head, "User-Agent", "cordon");

    struct buffer body = {0};
    add_field(&body, "grant_type", client->refresh_token ? "refresh_token" : "client_credentials");
    add_field(&body, "refresh_token", client->refresh_token);
    add_field(&body, "scope", form->scope);
    add_field(&body, "audience", form->audience);
    add_field(&body, "resource", form->resource);

    if (client->client_secret && !form->login_in_body) {
        add_basic_login(request, form->client_id, client->client_secret);
    } else {
        add_field(&body, "client_id", form->client_id);
        add_field(&body, "client_secret", client->client_secret);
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

    return xstrdup(text);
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

static bool read_answer(struct upstream *upstream, struct head *head, struct buffer *body,
                        struct failure *failure)
{
    do {
        if (!upstream_read_head(upstream, head, false))
            return upstream_fail(upstream, "it did not answer", failure);
    } while (head->status[0] == '1');

    struct piece data;
    do {
        if (!upstream_read_body(upstream, &data))
            return upstream_fail(upstream, "its answer broke off", failure);
        if (body->size + data.size > ANSWER_MAX)
            return give_up(failure, "its answer is longer than %llu KiB", ANSWER_MAX / KIB);
        buffer_append(body, data.data, data.size);
    } while (data.size);
    return true;
}

static bool ask_for_token(struct oauth_client *client, struct upstream *upstream,
                          struct token *token)
{
    struct failure *failure = &client->failure;
    if (!upstream_connect(upstream, (struct needs){.alone = true}, failure))
        return false;

    CLEANUP(free_text) char *authority = authority_format(&client->endpoint);
    CLEANUP(outgoing_free) struct outgoing request;
    token_request_make(&request, client, authority);

    fiber_set_timeout(fiber_self(), client->dialler.timeout_ms);
    if (!upstream_send_head(upstream, &request.head, &request.body))
        return upstream_fail(upstream, "cannot send the request", failure);

    /* Room for all of it, so that growing leaves no copy of a token behind. */
    struct buffer body = {0};
    CLEANUP(secret_wipe) char *room = buffer_reserve(&body, ANSWER_MAX);
    buffer_commit(&body, 0);

    struct head head;
    struct error error;
    if (!read_answer(upstream, &head, &body, failure))
        return false;
    if (!token_parse(token, head.status, (struct piece){room, body.size}, &error))
        return give_up(failure, "%s", error.text);
    return true;
}

static void keep_token(struct oauth_client *client, struct token *token, time_t asked_at)
{
    secret_wipe(&client->access_token);
    client->access_token = xstrdup(token->access_token);
    secrets_add(client->hidden, client->access_token);

    client->renew_at = 0;
    if (token->lifetime)
        client->renew_at = asked_at + token->lifetime - MIN(token->lifetime / 2, RENEW_EARLY_MAX);
}

/* RFC 6749 §6. Returns whether the server has replaced the refresh token. */
static bool follow_rotation(struct oauth_client *client, const struct token *token)
{
    char **own = &client->refresh_token;
    if (!*own || !token->refresh_token || strcmp(*own, token->refresh_token) == 0)
        return false;

    secret_wipe(own);
    *own = xstrdup(token->refresh_token);
    hide_login(client);
    return true;
}

static void log_token(struct oauth_client *client, const char *state, json_t *notice)
{
    const struct failure *failure = &client->failure;
    const char *error = failure->kind == FAILURE_NONE ? NULL : failure->reason.text;

    log_event(client->log, LOG_AND_WAIT, "token",
              json_pack("{ss ss ss ss* so*}", "grant", client->grant->name, "url",
                        client->grant->credential.oauth.url, "state", state, "error", error,
                        "notice", notice));
}

static json_t *rotation_notice(struct oauth_client *client)
{
    if (client->told_of_rotation)
        return NULL;
    client->told_of_rotation = true;

    return json_sprintf("the OAuth server has replaced the refresh token of %s; the new one lasts "
                        "for this task only, and the one that you gave may no longer work",
                        client->grant->name);
}

static void fetch(void *argument)
{
    struct oauth_client *client = argument;
    time_t now = (time_t)(clock_ns(CLOCK_REALTIME) / NS_PER_SECOND);
    log_token(client, "asked", NULL);

    struct upstream upstream = {
        .server = server_join(&client->servers, &client->dialler, client->usage, &client->endpoint),
    };
    CLEANUP(token_wipe) struct token token = {0};
    bool received = ask_for_token(client, &upstream, &token);
    upstream_free(&upstream);
    server_leave(upstream.server);

    json_t *notice = NULL;
    if (received) {
        keep_token(client, &token, now);
        if (follow_rotation(client, &token))
            notice = rotation_notice(client);
    }
    log_token(client, received ? "received" : "failed", notice);

    client->fetching = false;
    waiters_wake(&client->waiters);
}

bool oauth_ensure_token(struct oauth_client *client, time_t now, struct failure *failure)
{
    if (!client->fetching) {
        if (client->access_token && (!client->renew_at || now < client->renew_at))
            return true;

        client->fetching = true;
        client->failure = (struct failure){0};
        fiber_start(fetch, client, NULL);
    }

    while (client->fetching)
        if (!waiters_wait(&client->waiters))
            return give_up(failure, "it was called off");
    if (client->access_token && client->failure.kind == FAILURE_NONE)
        return true;

    const struct failure *cause = &client->failure;
    return fail_as(failure, MAX(cause->kind, FAILURE_UPSTREAM), "cannot get a token from %s: %s",
                   client->grant->credential.oauth.url,
                   cause->kind ? cause->reason.text : "it was dropped as soon as it came");
}

void oauth_discard(struct oauth_client *client, const char *access_token)
{
    /* Another request may have brought a newer one meanwhile. */
    if (client->access_token && strcmp(client->access_token, access_token) == 0)
        secret_wipe(&client->access_token);
}
