/* Tells GraphQL queries from everything else. Whatever is in doubt is not a query. */
#pragma once

#include "policy/question.h"

/* Whether a document has a query, and nothing but queries and fragments. A NUL follows the text. */
bool graphql_document_reads(const char *text, size_t size);

/* The same for a whole GET or POST, or a batch of them. Its body, if any, has been read. */
bool graphql_request_reads(const struct question *question);
