/*
 * Ways in which a request can tell its server to take it for another: with a different method,
 * path or host from those that were judged. All of them are refused.
 */
#pragma once

#include "base/error.h"
#include "policy/headers.h"
#include "policy/parameters.h"

/* The names of the fields in a body that set the method, followed by a NULL. */
extern const char *const override_fields[];

/* Each is true if there is no override, and otherwise says which. */
bool override_check_headers(struct headers headers, struct error *error);
bool override_check_query(const struct parameters *query, struct error *error);
