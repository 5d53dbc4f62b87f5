/* Where in a request a grant's credential goes. Whatever the task has put there is dropped. */
#pragma once

#include "net/http.h"
#include "policy/table.h"

/* Whether a header or trailer of this name would be taken for the credential. */
bool credential_uses_header(const struct credential *form, const char *name);

/* Removes those headers, and the ones that would let a server hide an echo from redaction. */
void credential_clear_headers(const struct credential *form, struct head *head);
/* Removes in place the query parameters that would be taken for the credential. */
void credential_clear_query(const struct credential *form, char *target);
