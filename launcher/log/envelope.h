/* Checking a receipt. No private key enters the process that does it. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "launcher/log/format.h"

/* Appends a JWKS with the public half of one of the user's keys, as cordon-audit prints it. */
bool public_keys(const char *purpose, struct buffer *jwks, struct error *error);

/* The statement's predicate if a key in the JWKS signed it, or NULL. Both may be hostile. */
json_t *envelope_open(const json_t *envelope, const json_t *jwks, struct error *error);
