/* What to add to a spec so that a denied request would be allowed, and nothing more. */
#pragma once

#include "policy/host.h"
#include "policy/question.h"
#include "policy/table.h"

/* In a notice, this comes before those lines. */
#define ADVICE_HEADING "\nto grant it, add to the spec:\n"

/* Both return lines of YAML for the caller to free. */

/* For a request whose denial is `grantable`. NULL if no rule can name it. */
char *advice_for_request(const struct grant *grant, const struct question *question);
/* For an endpoint that no grant covers. Its port is 0 if only its name was looked up. */
char *advice_for_endpoint(const struct endpoint *endpoint);
