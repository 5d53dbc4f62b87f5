#include "net/broker/credential/credential.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "net/broker/credential/sigv4.h"

/* RFC 7617. The caller wipes the result. */
static char *encode_basic(const char *user, const char *password)
{
    CLEANUP(secret_wipe) char *pair = xasprintf("%s:%s", user, password);
    struct buffer encoded = {0};

    base64_encode(&encoded, pair, strlen(pair));
    return encoded.data;
}

static void hide_secret(struct keeper *keeper)
{
    const struct credential *form = &keeper->grant->credential;

    /* The key's id is no secret, and is in many of AWS's answers. */
    if (form->kind == CREDENTIAL_SIGV4) {
        CLEANUP(aws_key_wipe) struct aws_key key = aws_key_parse(keeper->secret);
        secrets_add(&keeper->hidden, key.secret);
        secrets_add(&keeper->hidden, key.token);
        return;
    }

    secrets_add(&keeper->hidden, keeper->secret);
    if (form->kind == CREDENTIAL_BASIC) {
        CLEANUP(secret_wipe) char *encoded = encode_basic(form->user, keeper->secret);
        secrets_add(&keeper->hidden, encoded);
    }
}

void credential_store(struct keeper *keeper, const char *secret, time_t expires)
{
    secret_wipe(&keeper->secret);
    keeper->secret = xstrdup(secret);
    keeper->expires = expires;
    hide_secret(keeper);
}

bool credential_uses_header(const struct credential *form, const char *name)
{
    return form->kind != CREDENTIAL_NONE && header_name_resembles(name, form->header);
}

void credential_clear_way(const struct credential *form, struct head *head)
{
    if (form->kind == CREDENTIAL_NONE)
        return;
    head_remove(head, form->header);

    /* An echo can be masked only in what is not compressed. */
    head_remove(head, "Accept-Encoding");
    head_remove(head, "Grpc-Accept-Encoding");
    head_remove(head, "Sec-WebSocket-Extensions");
}

static bool renew_identity(struct keeper *keeper, time_t now, struct failure *failure)
{
    time_t lifetime = (time_t)((keeper->grant->credential.lifetime_ms + 999) / 1000);
    struct error error;

    CLEANUP(secret_wipe)
    char *token = identity_mint(keeper->identity, keeper->grant, now, lifetime, &error);
    if (!token)
        return give_up(failure, "%s", error.text);

    credential_store(keeper, token, now + (lifetime + 1) / 2);
    return true;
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

bool credential_add(struct keeper *keeper, struct outgoing *request, struct failure *failure)
{
    const struct credential *form = &keeper->grant->credential;
    if (form->kind == CREDENTIAL_NONE)
        return true;

    time_t now = (time_t)(clock_ns(CLOCK_REALTIME) / NS_PER_SECOND);
    if (!ensure_fresh(keeper, now, failure))
        return false;
    head_add(&request->head, "Accept-Encoding", "identity");

    switch (form->kind) {
    case CREDENTIAL_SIGV4:
        return add_signature(keeper, request, now, failure);
    case CREDENTIAL_BASIC:
        add_basic(keeper, request);
        break;
    case CREDENTIAL_HEADER:
    case CREDENTIAL_IDENTITY:
        set_formatted(request, form->header, form->format, keeper->secret);
        break;
    case CREDENTIAL_NONE:
        break;
    }
    return true;
}
