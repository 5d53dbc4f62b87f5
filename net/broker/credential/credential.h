/* A grant's secret or identity: keeping it, and adding it to the grant's own requests. */
#pragma once

#include <time.h>

#include "net/broker/credential/outgoing.h"
#include "net/broker/echo/secrets.h"
#include "net/broker/failure.h"
#include "policy/signer.h"
#include "policy/table.h"

/* What goes into the tokens in which cordon vouches for a task. */
struct identity {
    struct signer signer; /* with no key unless some grant has an `identity` */
    const char *task, *image;
    const char *checkpoint; /* NULL unless the task was resumed */
};

/* The owner sets the first two members, and zeroes the rest. */
struct keeper {
    const struct grant *grant;
    const struct identity *identity;

    char *secret;          /* from the launcher, or minted. NULL until there is one. */
    time_t expires;        /* or 0. An identity is renewed then, well before it runs out. */
    struct secrets hidden; /* what responses are searched for, earlier secrets included */
};

/* Takes a secret that has passed secret_check. */
void credential_store(struct keeper *keeper, const char *secret, time_t expires);

bool credential_add(struct keeper *keeper, struct outgoing *request, struct failure *failure);
/* Wipes what credential_add has made. */
void outgoing_free(struct outgoing *request);
