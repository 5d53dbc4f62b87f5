/* AWS Signature Version 4, in headers. */
#pragma once

#include <time.h>

#include "net/broker/credential/outgoing.h"
#include "policy/table.h"

/* Signs a request whose body is whole, in place of any signature that it had. The secret is
 * checked. */
bool sigv4_sign(struct outgoing *request, const struct credential *scope, const char *secret,
                time_t now, struct error *error);
