#include "clients/serve/http/rpc.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* A stream's frame is a byte of flags, a big-endian length, and a message. */
#define FRAME_HEAD_SIZE 5
#define FRAME_IS_LAST   2

#define KEEPALIVE_MS 20000

static const struct {
    unsigned status;
    const char *code;
} codes[] = {
    {FAILURE_BAD_REQUEST, "invalid_argument"}, {FAILURE_NO_KEY, "unauthenticated"},
    {FAILURE_FORBIDDEN, "permission_denied"},  {FAILURE_NOT_FOUND, "not_found"},
    {FAILURE_CONFLICT, "already_exists"},      {FAILURE_TOO_LARGE, "invalid_argument"},
    {FAILURE_FULL, "resource_exhausted"},      {FAILURE_UNSUPPORTED, "unimplemented"},
    {FAILURE_NOT_RUNNING, "unavailable"},      {FAILURE_CLOSING, "unavailable"},
    {FAILURE_TIMEOUT, "deadline_exceeded"},
};

json_t *rpc_error(const struct failure *failure)
{
    const char *code = "internal";
    for (size_t i = 0; i < ARRAY_COUNT(codes); i++)
        if (codes[i].status == failure->status)
            code = codes[i].code;
    return json_pack("{ss so}", "code", code, "message", json_guest_text(failure->error.text));
}

static bool remove_frame(struct buffer *body, struct failure *failure)
{
    uint32_t length = 0;
    if (body->size >= FRAME_HEAD_SIZE)
        memcpy(&length, body->data + 1, sizeof length);
    if (body->size != FRAME_HEAD_SIZE + (size_t)ntohl(length) || body->data[0] != 0)
        return refuse(failure, FAILURE_BAD_REQUEST, "the body is not one uncompressed frame");

    buffer_consume(body, FRAME_HEAD_SIZE);
    return true;
}

json_t *rpc_request(struct exchange *exchange, const char *members)
{
    struct failure *failure = &exchange->failure;
    const char *type = exchange_header(exchange, MHD_HTTP_HEADER_CONTENT_TYPE);
    if (!type || !strstr(type, "json"))
        return refuse_null(failure, FAILURE_UNSUPPORTED, "cordon takes messages only as JSON");
    if (exchange->dialect == DIALECT_RPC_STREAM && !remove_frame(&exchange->body, failure))
        return NULL;

    json_auto_t *request = exchange_json(exchange);
    if (!request || !check_members(request, members, failure))
        return NULL;
    return json_incref(request);
}

uint64_t rpc_timeout_ms(const struct exchange *exchange)
{
    const char *text = exchange_header(exchange, "Connect-Timeout-Ms");
    return text ? MIN(strtoull(text, NULL, 10), (unsigned long long)INT32_MAX) : 0;
}

int64_t rpc_deadline(const struct exchange *exchange)
{
    uint64_t timeout = rpc_timeout_ms(exchange);
    return timeout ? fleet_now() + (int64_t)timeout : 0;
}

bool rpc_next(struct call *call, int64_t deadline, struct call_event *event)
{
    int64_t left = deadline ? deadline - fleet_now() : KEEPALIVE_MS;
    if (left > 0)
        return call_next(call, event, (int)MIN(left, KEEPALIVE_MS));

    *event = (struct call_event){SHELL_END, ETIMEDOUT, .bytes = ""};
    return true;
}

void rpc_reply_stream(struct exchange *exchange,
                      enum flow (*produce)(struct exchange *exchange, struct buffer *out))
{
    reply_stream(exchange, MHD_HTTP_OK, RPC_STREAM_TYPE, MHD_SIZE_UNKNOWN, produce);
}

static void append_frame(struct buffer *out, char flags, json_t *message)
{
    size_t start = out->size;
    buffer_append(out, (char[FRAME_HEAD_SIZE]){flags}, FRAME_HEAD_SIZE);
    json_append_line(out, message);
    json_decref(message);

    uint32_t length = htonl((uint32_t)(out->size - start - FRAME_HEAD_SIZE));
    memcpy(out->data + start + 1, &length, sizeof length);
}

void rpc_append_message(struct buffer *out, json_t *message)
{
    append_frame(out, 0, message);
}

void rpc_append_end(struct buffer *out, const struct failure *failure)
{
    json_t *end = json_object();
    if (failure)
        json_object_set_new(end, "error", rpc_error(failure));
    append_frame(out, FRAME_IS_LAST, end);
}
