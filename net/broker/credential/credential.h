/* A grant's secret or identity: keeping it, and adding it to the grant's own requests. */
#pragma once

#include "net/broker/credential/identity.h"
#include "net/broker/credential/outgoing.h"
#include "net/broker/echo/secrets.h"
#include "net/broker/failure.h"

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

/* Removes from a request whatever the credential replaces, and whatever would hide its echo. */
void credential_clear_way(const struct credential *form, struct head *head);
/* Whether a header or trailer of this name would be taken for the credential. */
bool credential_uses_header(const struct credential *form, const char *name);

bool credential_add(struct keeper *keeper, struct outgoing *request, struct failure *failure);
