/* How a command ends. Each function returns the exit status. */
#pragma once

#include "base/error.h"
#include "base/sha256.h"

/* Writes the text to stdout and frees it. Returns `status`, or STATUS_REFUSED if it could not. */
int print_and_free(struct buffer *text, int status);

/* On a line of its own. */
int print_digest(const struct digest *digest);

/* On stderr. */
int print_refusal(const struct error *reason);
