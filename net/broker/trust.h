/* Whom the broker believes upstream. */
#pragma once

#include <openssl/ssl.h>

#include "base/buffer.h"
#include "base/error.h"

struct trust {
    struct buffer system_roots; /* PEM, parsed only as far as a server's chain needs */
    SSL_CTX *context;
};

/* Reads the host's bundle of roots, so it comes before the jail. */
void trust_open(struct trust *trust);

/* A client session that accepts only `host`, under the roots in `ca` or else the host's; or NULL.
 */
SSL *trust_connect(struct trust *trust, const char *host, const char *ca);
