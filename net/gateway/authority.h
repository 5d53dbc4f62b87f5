/* The task's own certificate authority, and the server side of TLS under it. */
#pragma once

#include <openssl/ssl.h>

#include "base/buffer.h"
#include "policy/host.h"
#include "policy/signer.h"

#define AUTHORITY_LEAVES 64

struct authority {
    struct signer root_key, leaf_key;
    X509 *root;
    SSL_CTX *context; /* made on first use, so that it does not delay the task's start */
    struct leaf {
        char host[HOST_MAX + 1];
        X509 *certificate;
    } leaves[AUTHORITY_LEAVES];
    size_t next_leaf;
};

/* What one handshake must agree with, and whom to tell why it does not. */
struct handshake {
    const char *host;
    void (*refused)(void *context, const char *reason);
    void *context;
};

/* Appends the root certificate as PEM. Roots from one seed stand in for each other. */
bool authority_open(struct authority *authority, const struct key *seed, struct buffer *pem,
                    struct error *error);

/* A session that will accept a client as handshake->host, or NULL. */
SSL *authority_accept(struct authority *authority, struct handshake *handshake);
