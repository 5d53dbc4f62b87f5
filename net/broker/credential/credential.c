/* A grant's secret or identity: keeping it fresh, and adding it to requests. */
#include "base/clock.h"
#include "base/text.h"
#include "net/broker/broker.h"

void credential_store(struct route *route, const char *secret, time_t expires)
{
    const struct credential *form = &route->grant->credential;
    free(route->credential);
    route->expires = expires;
    if (form->kind == CREDENTIAL_SIGV4) {
        route->credential = xstrdup(secret);
        CLEANUP(free_text) char *key = xstrdup(strchr(secret, ':') + 1);
        char *token = key;
        needles_add(route->needles, strsep(&token, ":"));
        needles_add(route->needles, token ?: "");
        return;
    }
    needles_add(route->needles, secret);
    if (form->kind == CREDENTIAL_BASIC) {
        CLEANUP(free_text) char *pair = xasprintf("%s:%s", form->user, secret);
        CLEANUP(buffer_free) struct buffer encoded = {0};
        base64_encode(&encoded, pair, strlen(pair));
        needles_add(route->needles, encoded.data);
        route->credential = xasprintf("Basic %s", encoded.data);
        return;
    }
    const char *format = form->format, *hole = strstr(format, "{}");
    route->credential = xasprintf("%.*s%s%s", (int)(hole - format), format, secret, hole + 2);
}

static bool mint(struct request *request, time_t now)
{
    const struct grant *grant = request->route->grant;
    const struct broker *broker = request->broker;
    uint8_t random[16];
    char id[2 * sizeof random + 1];
    random_fill(random, sizeof random);
    text_hex(id, random, sizeof random);
    time_t lifetime = (time_t)((grant->credential.lifetime_ms + 999) / 1000);
    json_auto_t *claims =
        json_pack("{ss ss ss sI sI ss ss ss ss*}", "iss", "cordon", "sub",
                  json_get_text(broker->start, "task"), "aud", grant->credential.audience, "iat",
                  (json_int_t)now, "exp", (json_int_t)now + lifetime, "jti", id, "image",
                  json_get_text(broker->start, "image"), "grant", grant->name, "checkpoint",
                  json_get_text(broker->start, "checkpoint"));
    CLEANUP(buffer_free) struct buffer token = {0};
    struct error error = {"there is no key to sign the task's identity with"};
    if (!broker->identity.pair || !signer_make_jwt(&broker->identity, claims, &token, &error))
        return give_up(request, "%s", error.text);
    credential_store(request->route, token.data, now + (lifetime + 1) / 2);
    return true;
}

bool credential_add(struct request *request, struct head *head, struct signature *signature)
{
    struct route *route = request->route;
    const struct grant *grant = route->grant;
    time_t now = (time_t)(clock_ns(CLOCK_REALTIME) / NS_PER_SECOND);
    bool stale = !route->credential || (route->expires && now >= route->expires);
    if (stale && grant_needs_secret(grant))
        return give_up(request, "the secret for %s has expired, and has not been renewed",
                       grant->name);
    if (stale && !mint(request, now))
        return false;
    head_add(head, "Accept-Encoding", "identity");
    if (grant->credential.kind == CREDENTIAL_SIGV4)
        sigv4_sign(request, head, now, signature);
    else
        head_add(head, grant->credential.header, route->credential);
    return true;
}
