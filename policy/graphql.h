/* Tells GraphQL queries from everything else. Whatever is in doubt is not a query. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"

/* Whether a document has a query, and nothing but queries and fragments. */
bool graphql_document_reads(const char *text, size_t size);

/* The same for a whole request, or a batch. `content_type` may be NULL. */
bool graphql_request_reads(const char *method, const char *query, const char *content_type,
                           const struct buffer *body);
