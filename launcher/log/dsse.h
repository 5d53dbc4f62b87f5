/* The Dead Simple Signing Envelope, version 1, with ECDSA on P-256 and one type of payload. */
#pragma once

#include "policy/signer.h"

/* Returns a new envelope, or NULL. */
json_t *dsse_seal(const struct signer *signer, const struct buffer *payload, struct error *error);

/* Fills an empty buffer with the payload. It may be used only if this is true: a key signed it. */
bool dsse_open(const json_t *envelope, const json_t *jwks, struct buffer *payload,
               struct error *error);
