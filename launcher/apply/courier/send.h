/* Hands one write of a plan to the broker, as a gateway would (net/exchange.h). It blocks. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"
#include "launcher/apply/protocol.h"

struct send_result {
    enum write_outcome outcome;
    int status;           /* the server's, or 0 if it gave none */
    struct buffer reason; /* unless it was applied. The caller frees it. */
};

/* `write` has passed plan_parse. `graphql` is its grant's path for that, or NULL. */
struct send_result send_write(int exchanges, const json_t *write, const char *graphql);
