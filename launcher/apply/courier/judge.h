/*
 * Whether a server has carried out a write. The status alone does not say: git, GraphQL, JSON-RPC,
 * gRPC and S3 each answer 200, and put the refusal after that. This does no I/O.
 */
#pragma once

#include "launcher/apply/protocol.h"
#include "net/http.h"

struct answered_write {
    const char *target;   /* of the request */
    const char *graphql;  /* the grant's `graphql` path, or NULL */
    struct piece request; /* its body */

    const struct head *head; /* of the answer */
    struct piece body;       /* as the server sent it, compressed or not */
    bool body_is_whole;
};

/* Returns WRITE_APPLIED; or WRITE_FAILED or WRITE_UNKNOWN, and appends why, unescaped. */
enum write_outcome judge_answer(const struct answered_write *write, struct buffer *reason);
