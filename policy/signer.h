/*
 * ECDSA with P-256 and SHA-256 (ES256), under one of the user's keys. This takes much of libcrypto,
 * so cordon itself must not call it.
 */
#pragma once

#include <jansson.h>
#include <openssl/ec.h>

#include "policy/keys.h"

#define SIGNER_CURVE      "P-256"
#define SIGNER_POINT_SIZE 65 /* 4, x and y (SEC 1 §2.3.3) */

struct signer {
    EVP_PKEY *pair;
    struct buffer jwk; /* the public key, with only the members that make it up */
    struct buffer id;  /* its thumbprint (RFC 7638): a JWT's "kid" */
};

/* It keeps no reference to `key`, which the caller wipes. Close it after a failure too. */
bool signer_open(struct signer *signer, const struct key *key, struct error *error);
/* Wipes the private key. It suits CLEANUP, on a signer that began as {0}. */
void signer_close(struct signer *signer);

/* Returns a new signature, or NULL. */
ECDSA_SIG *signer_sign(const struct signer *signer, const struct buffer *message);

/* Fills an empty buffer with a JWT of these claims. */
bool signer_make_jwt(const struct signer *signer, const json_t *claims, struct buffer *out,
                     struct error *error);
