/*
 * The body of an answer that the broker gives in a server's place. It is JSON of our own, unless
 * the client would hide that from its user: git and kubectl show only plain text, and
 * AWS's libraries only an error in their service's form. The guest chooses the form by its request,
 * which is harmless, since every form says the same.
 */
#pragma once

#include <jansson.h>

#include "net/http.h"
#include "policy/table.h"

struct excuse {
    bool denied;         /* its status is 403 */
    const char *message; /* for a person */
    json_t *facts;       /* our own JSON. Members may be added to it */
};

/* Fills `body`, and returns its media type. `grant` may be NULL. */
const char *excuse_write(struct buffer *body, const struct excuse *excuse,
                         const struct head *request, const struct grant *grant);
