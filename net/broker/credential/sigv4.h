/* AWS Signature Version 4, in headers. */
#pragma once

#include <time.h>

#include "net/broker/credential/outgoing.h"
#include "policy/table.h"

/* The three parts of a secret. They point into `text`, a copy. */
struct aws_key {
    char *text;
    const char *id, *secret, *token; /* the token may be "" */
};

/* The secret has passed secret_check. */
struct aws_key aws_key_parse(const char *secret);
void aws_key_wipe(struct aws_key *key);

/* Signs a request whose body is whole, in place of any signature that it had. */
bool sigv4_sign(struct outgoing *request, const struct credential *scope, const struct aws_key *key,
                time_t now, struct error *error);
