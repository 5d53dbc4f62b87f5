/* What a grant's rules say of one request. Pure: allowance.h holds what changes as a task runs. */
#pragma once

#include "policy/table.h"

enum verdict {
    VERDICT_DENY,
    VERDICT_READ,
    VERDICT_WRITE,
    VERDICT_GRAPHQL, /* a read or a write, as graphql_request_reads finds */
};

struct decision {
    enum verdict verdict;
    const char *rule;    /* the one that allows it */
    const char *dry_run; /* that rule's dry-run form, if it surely applies */
    const char *reason;  /* of a denial */
    bool grantable;      /* a denial that one more rule would lift */
};

struct decision decide_request(const struct grant *grant, const char *method, const char *target,
                               bool websocket);

/*
 * Many servers let a form's field take the place of a query parameter. Returns the rule
 * under which this form makes a write of a read, or NULL. With a NULL form: whether any could.
 */
const char *decide_form(const struct grant *grant, const struct decision *decision,
                        const char *method, const struct buffer *form);

/* Returns why a dry run of this write might be real, or NULL. */
const char *decide_dry_run(const struct decision *decision, const char *method, const char *target,
                           const struct buffer *body);

/* graphql.c tells GraphQL queries from everything else. Whatever is in doubt is not a query. */

/* Whether a document has a query, and nothing but queries and fragments. */
bool graphql_document_reads(const char *text, size_t size);

/* The same for a whole request, or a batch. `content_type` may be NULL. */
bool graphql_request_reads(const char *method, const char *query, const char *content_type,
                           const struct buffer *body);
