/* Gets a grant's access tokens from its OAuth server, so that the task sees none of them. */
#pragma once

#include "net/broker/credential/token.h"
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
    struct address_range range;
    struct dialler dialler;
    struct servers servers;

    struct oauth_login login;
    char *access_token; /* NULL if there is none that is thought to be good */
    time_t renew_at;    /* or 0 */

    bool fetching;
    struct waiters waiters;
    struct failure failure; /* of the latest fetch */
    bool told_of_rotation;
};

/* The owner sets the first four members, and zeroes the rest. `own` is the grant's own dialler. */
bool oauth_open(struct oauth_client *client, const struct dialler *own, struct error *error);

/* Takes a secret that has passed secret_check, and forgets what earlier ones have brought. */
void oauth_set_secret(struct oauth_client *client, const char *secret);

/* Returns an access token, which lasts until the fiber next waits, or NULL. */
const char *oauth_get_token(struct oauth_client *client, time_t now, struct failure *failure);

/* A server has refused this token. */
void oauth_discard(struct oauth_client *client, const char *access_token);
