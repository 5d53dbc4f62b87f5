/*
 * ECDSA with P-256 and SHA-256 (ES256), under one of the user's keys. This takes much of libcrypto,
 * so cordon itself must not call it.
 */
#pragma once

#include <jansson.h>
#include <openssl/types.h>

#include "base/buffer.h"
#include "policy/keys.h"

#define SIGNER_POINT_SIZE 65 /* 4, x and y (SEC 1 §2.3.3) */

struct signer {
    EVP_PKEY *pair;
    uint8_t point[SIGNER_POINT_SIZE];
    char id[44]; /* the public key's thumbprint (RFC 7638): a JWT's "kid" */
};

bool signer_open(struct signer *signer, const struct key *key, struct error *error);
void signer_close(struct signer *signer);

/* Appends a whole JWT with these claims. */
bool signer_make_jwt(const struct signer *signer, const json_t *claims, struct buffer *out,
                     struct error *error);

/* Appends the message's signature, in DER. */
bool signer_sign(const struct signer *signer, const struct buffer *message, struct buffer *out,
                 struct error *error);

/* A new JWK with only the members that make up the key. */
json_t *signer_public_key(const struct signer *signer);

/* Makes a public key, or with `secret` a pair. NULL if the point is not on the curve. */
EVP_PKEY *signer_import(const uint8_t point[SIGNER_POINT_SIZE], const BIGNUM *secret);
