/*
 * The launcher's side of a receipt (docs/audit.md). Signing takes much of libcrypto, which would
 * slow every start, so a program of its own does it once the task has ended.
 */
#pragma once

#include <jansson.h>

#include "base/error.h"

/*
 * `cordon-audit sign-receipt` reads the key and then the facts on stdin, and prints the envelope.
 * `cordon-audit public-keys PURPOSE` prints a JWKS.
 */
#define AUDIT_PROGRAM       "cordon-audit"
#define RECEIPT_COMMAND     "sign-receipt"
#define PUBLIC_KEYS_COMMAND "public-keys"

/* Before the run: checks that a receipt can be signed, and opens the file for it. */
bool receipt_open(const char *path, int *fd, struct error *error);

/* `facts` is the --result object of a task that kept a log. The reference stays the caller's. */
bool receipt_write(int fd, const json_t *facts, struct error *error);
