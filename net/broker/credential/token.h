/* The messages of OAuth 2.0's token endpoint (RFC 6749 §4.4, §5 and §6). This does no I/O. */
#pragma once

#include "net/broker/credential/outgoing.h"
#include "policy/table.h"

/* What a token is asked for with. Either may be NULL, as the grant's flow has it. */
struct oauth_login {
    char *client_secret, *refresh_token;
};

/* Fills an empty login from a secret that has passed secret_check. */
void oauth_login_parse(struct oauth_login *login, const struct oauth *form, const char *secret);
void oauth_login_wipe(struct oauth_login *login);

/* Makes the request. outgoing_free must follow. */
void token_request_make(struct outgoing *request, const struct oauth *form,
                        const struct oauth_login *login, const char *authority, const char *target);

struct token {
    char *access_token;
    char *refresh_token; /* NULL unless the server gave one */
    time_t lifetime;     /* in seconds, or 0 if the server did not say */
};

/* Fills an empty token. The error quotes nothing of the body but a standard error code. */
bool token_parse(struct token *token, const char *status, struct piece body, struct error *error);
void token_wipe(struct token *token);
