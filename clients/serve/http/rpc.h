/* The Connect protocol, with messages in JSON: how E2B's clients reach processes and files. */
#pragma once

#include "clients/serve/http/exchange.h"

#define RPC_STREAM_TYPE "application/connect+json"

/* The request's one message, in which only these members may be set; or NULL. */
json_t *rpc_request(struct exchange *exchange, const char *members);

/* From Connect-Timeout-Ms, or 0 for none. */
uint64_t rpc_timeout_ms(const struct exchange *exchange);
/* When that is up, on fleet_now's clock, or 0 for never. */
int64_t rpc_deadline(const struct exchange *exchange);

/*
 * As call_next, for a stream. At the deadline it gives an end with ETIMEDOUT. False means that a
 * keep-alive is due, since clients give up on a silent stream.
 */
bool rpc_next(struct call *call, int64_t deadline, struct call_event *event);

void rpc_reply_stream(struct exchange *exchange,
                      enum flow (*produce)(struct exchange *exchange, struct buffer *out));
/* Takes the reference. */
void rpc_append_message(struct buffer *out, json_t *message);
/* The last frame of a stream. `failure` is NULL for a good end. */
void rpc_append_end(struct buffer *out, const struct failure *failure);

/* A new object with the error's code and message. */
json_t *rpc_error(const struct failure *failure);
