/* A receipt: an in-toto statement in a DSSE envelope, version 1 (docs/audit.md). */
#pragma once

#include <string.h>

#include "base/buffer.h"

#define RECEIPT_SIZE_MAX (16 * MIB)

#define PAYLOAD_TYPE   "application/vnd.in-toto+json"
#define STATEMENT_TYPE "https://in-toto.io/Statement/v1"
#define PREDICATE_TYPE "urn:cordon:receipt:v1"

/* DSSE's pre-authentication encoding: what is signed. */
static inline void append_signed_form(struct buffer *out, const struct buffer *payload)
{
    buffer_printf(out, "DSSEv1 %zu " PAYLOAD_TYPE " %zu ", strlen(PAYLOAD_TYPE), payload->size);
    buffer_append(out, payload->data, payload->size);
}
