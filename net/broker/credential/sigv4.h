/* AWS Signature Version 4, in headers. */
#pragma once

#include <time.h>

#include "net/broker/credential/outgoing.h"
#include "policy/table.h"

/* A secret is these, joined by colons. The token may be missing, or have colons of its own. */
enum aws_part {
    AWS_ID,
    AWS_KEY,
    AWS_TOKEN,
};

/* The caller wipes the result. */
char *sigv4_copy_part(const char *secret, enum aws_part part);

/* Signs a request whose body is whole, in place of any signature that it had. The secret is
 * checked. */
bool sigv4_sign(struct outgoing *request, const struct credential *scope, const char *secret,
                time_t now, struct error *error);
