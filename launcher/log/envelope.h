/* Receipts: an in-toto statement in a DSSE envelope (docs/audit.md), and the keys that sign them.
 */
#pragma once

#include "policy/signer.h"

#define RECEIPT_SIZE_MAX (16 * MIB)

/* A new JWKS with the public half of one of the user's keys, or NULL. */
json_t *public_keys(const char *purpose, struct error *error);

/* Returns a new envelope for the facts of a run, or NULL. */
json_t *envelope_make(const struct signer *signer, const json_t *facts, struct error *error);

/* Returns the statement's predicate if a key in the JWKS signed it, or NULL. Both may be hostile.
 */
json_t *envelope_open(const json_t *envelope, const json_t *jwks, struct error *error);
