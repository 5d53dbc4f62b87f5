/*
 * ECDSA with P-256 and SHA-256 (ES256), under one of the user's keys. This takes much of libcrypto,
 * so cordon itself must not call it.
 */
#pragma once

#include <jansson.h>
#include <openssl/types.h>

#include "base/buffer.h"
#include "policy/keys.h"

#define SIGNATURE_SIZE 64 /* r and s, as in a JWS (RFC 7518 §3.4) */

struct signer {
    EVP_PKEY *pair;
    char id[44]; /* the public key's thumbprint (RFC 7638): a JWT's "kid" */
};

bool signer_open(struct signer *signer, const struct key *key, struct error *error);
void signer_close(struct signer *signer);

/* Appends a whole JWT with these claims. */
bool signer_make_jwt(const struct signer *signer, const json_t *claims, struct buffer *out,
                     struct error *error);
