/* A grant's secret or identity: keeping it and all that it earns, and adding those to requests. */
#pragma once

#include "net/broker/credential/cookies.h"
#include "net/broker/credential/oauth.h"
#include "policy/signer.h"

/* What goes into the tokens in which cordon vouches for a task. */
struct identity {
    struct signer signer; /* with no key unless some grant has an `identity` */
    const char *task, *image;
    const char *checkpoint; /* NULL unless the task was resumed */
};

/* The owner sets the first three members, opens `oauth` if the grant needs it, and zeroes the rest.
 */
struct keeper {
    const struct grant *grant;
    const struct identity *identity;
    struct tls_client *tls; /* the grant's, which is given a client certificate */

    char *secret;   /* from the launcher, or minted. NULL until there is one. */
    time_t expires; /* or 0. An identity is renewed then, well before it runs out. */
    struct oauth_client oauth;
    struct jar jar;
    struct secrets hidden; /* what responses are searched for, earlier secrets included */
};

/* Takes a secret that has passed secret_check. */
bool credential_store(struct keeper *keeper, const char *secret, time_t expires,
                      struct error *error);

/* `host` is the one that was dialled. For OAuth it may wait. */
bool credential_add(struct keeper *keeper, const char *host, struct outgoing *request,
                    struct failure *failure);

/*
 * Takes the cookies out of the answer to that request. Returns whether the answer refuses a
 * credential that credential_add would now replace.
 */
bool credential_read_answer(struct keeper *keeper, const char *host, const struct outgoing *request,
                            struct head *response);
