/* The spec of the template that is served when the operator names none. */
#pragma once

#include "base/error.h"

/*
 * Writes it into this folder, with the files that it needs, and returns its allocated path or NULL.
 * It has the host's bash, tools and Python, an account for E2B's user, and no grants.
 */
char *default_spec_write(const char *folder, struct error *error);
