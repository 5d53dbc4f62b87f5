/* Gets a grant's access tokens from its OAuth server, so that the task sees none of them. */
#pragma once

#include "net/broker/credential/outgoing.h"
#include "net/broker/echo/secrets.h"
#include "net/broker/launcher.h"
#include "net/broker/upstream/server.h"

struct oauth_client {
    const struct grant *grant;
    struct log *log;
    struct secrets *hidden; /* each token is added to it */
    struct http2_usage *usage;

    /* The token endpoint. */
    struct endpoint endpoint;
    const char *target;
    struct dialler dialler;
    struct servers servers;

    char *client_secret, *refresh_token; /* either may be NULL, as the flow has it */
    char *access_token;                  /* NULL if there is none that is thought to be good */
    time_t renew_at;                     /* or 0 */

    bool fetching;
    struct waiters waiters;
    struct failure failure; /* of the latest fetch */
    bool told_of_rotation;
};

/* The owner sets the first four members, and zeroes the rest. */
bool oauth_open(struct oauth_client *client, const struct network *network,
                const char *granted_host, struct error *error);

/* Takes a secret that has passed secret_check, and forgets what earlier ones have brought. */
void oauth_set_secret(struct oauth_client *client, const char *secret);

/* After a true, `access_token` is good until the fiber next waits. */
bool oauth_ensure_token(struct oauth_client *client, time_t now, struct failure *failure);

/* A server has refused this token. */
void oauth_discard(struct oauth_client *client, const char *access_token);

/* What the token endpoint answers (RFC 6749 §5). */
struct token {
    char *access_token;
    char *refresh_token; /* NULL unless the server gave one */
    time_t lifetime;     /* in seconds, or 0 if the server did not say */
};

/* Fills an empty token. The error quotes nothing of the body but a standard error code. */
bool token_parse(struct token *token, const char *status, struct piece body, struct error *error);
void token_wipe(struct token *token);
