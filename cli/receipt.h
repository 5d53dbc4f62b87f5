/* The launcher's side of --receipt. Signing takes much of libcrypto, so cordon-build does it. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* `cordon-build sign-receipt` reads the facts on stdin, and writes the envelope on stdout. */
#define RECEIPT_COMMAND "sign-receipt"

/* Before the run: checks that a receipt can be signed, and opens the file for it. */
bool receipt_open(const char *path, int *fd, struct error *error);

/* `facts` is the --result object of a task that kept a log. The reference stays the caller's. */
bool receipt_write(int fd, const json_t *facts, struct error *error);

int receipt_helper_main(void);
