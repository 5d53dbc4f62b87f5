#pragma once

#include "base/buffer.h"

/* Writes the text to stdout and frees it. Returns `status`, or STATUS_REFUSED if it could not. */
int print_and_free(struct buffer *text, int status);
