/* The task's own certificate authority, and the server side of TLS under it. */
#pragma once

#include "net/stream.h"
#include "policy/host.h"
#include "policy/signer.h"

#define AUTHORITY_LEAVES 64

struct authority {
    struct signer root_key, leaf_key;
    X509 *root;
    SSL_CTX *context;
    struct leaf {
        char host[HOST_MAX + 1];
        X509 *certificate;
    } leaves[AUTHORITY_LEAVES]; /* a cache, by the hash of the host */
};

/* What one handshake must agree with, and whom to tell why it does not. */
struct handshake {
    const char *host;
    const struct exchange *broker;
};

/* Returns the root certificate as PEM, or NULL. Roots from one seed stand in for each other. */
json_t *authority_open(struct authority *authority, const struct key *seed);

/* A session that will accept a client as handshake->host, or NULL. */
SSL *authority_accept(struct authority *authority, struct handshake *handshake);
