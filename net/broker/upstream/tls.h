/* TLS toward servers, and whom the broker believes. */
#pragma once

#include "net/broker/failure.h"
#include "net/stream.h"

/* Each grant has its own, so one's roots never vouch for another's host. */
struct tls_client {
    const char *ca;         /* the grant's roots, as PEM, or NULL */
    const char *host_roots; /* those to use otherwise */
    SSL_CTX *context;       /* NULL until it is first needed */
};

/* Does what needs no server. It takes milliseconds, so it is worth doing ahead. */
bool tls_prepare(struct tls_client *client);

/* Does the handshake on an open stream. It accepts only a certificate for `host`. */
bool tls_connect(struct tls_client *client, struct stream *stream, const char *host,
                 struct failure *failure);
