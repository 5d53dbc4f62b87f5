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
#include "net/broker/upstream/upstream.h"

#define ANSWER_MAX      (64 * KIB)
#define RENEW_EARLY_MAX 300 /* seconds before a token runs out */

bool oauth_open(struct oauth_client *client, const struct dialler *own, struct error *error)
{
    const struct grant *grant = client->grant;
    const struct oauth *form = &grant->credential.oauth;
    struct endpoint granted;
    if (!endpoint_parse(grant->endpoint, false, &granted, error))
        return false;

    /* table_decode has checked the URL. */
    client->target = url_parse(form->url, &client->endpoint);
    client->dialler = (struct dialler){
        .network = own->network,
        .timeout_ms = own->timeout_ms,
        .tls = {.ca = own->tls.ca, .host_roots = own->tls.host_roots},
    };

    /* The grant's `address` says where the grant's own host is, and no other. */
    if (form->address) {
        client->dialler.range = &client->range;
        return address_range_parse(form->address, &client->range, error);
    }
    if (host_matches(granted.host, client->endpoint.host))
        client->dialler.range = own->range;
    return true;
}

/* These never go to the grant's server, so a short one need not fail its answers. */
static void hide_login(struct oauth_client *client)
{
    const char *const texts[] = {client->login.client_secret, client->login.refresh_token};
    for (size_t i = 0; i < ARRAY_COUNT(texts); i++)
        if (texts[i] && strlen(texts[i]) >= SECRET_MASKED_MIN)
            secrets_add(client->hidden, texts[i]);
}

void oauth_set_secret(struct oauth_client *client, const char *secret)
{
    oauth_login_wipe(&client->login);
    secret_wipe(&client->access_token);

    oauth_login_parse(&client->login, &client->grant->credential.oauth, secret);
    hide_login(client);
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
    token_request_make(&request, &client->grant->credential.oauth, &client->login, authority,
                       client->target);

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
    char **own = &client->login.refresh_token;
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

static bool await_fetch(struct oauth_client *client, struct failure *failure)
{
    if (!client->fetching) {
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

const char *oauth_get_token(struct oauth_client *client, time_t now, struct failure *failure)
{
    bool fresh = client->access_token && (!client->renew_at || now < client->renew_at);
    if (fresh && !client->fetching)
        return client->access_token;

    if (!await_fetch(client, failure))
        return NULL;
    return client->access_token;
}

void oauth_discard(struct oauth_client *client, const char *access_token)
{
    /* Another request may have brought a newer one meanwhile. */
    if (client->access_token && strcmp(client->access_token, access_token) == 0)
        secret_wipe(&client->access_token);
}
