#include "clients/mcp/rpc.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"

#define LINE_SIZE_MAX (8 * MIB)
#define BATCH_MAX     64
#define READ_SIZE     (64 * KIB)

struct rpc_batch {
    json_t *replies;
    size_t open; /* requests that have yet to be answered */
};

static void send_message(struct rpc *rpc, json_t *message)
{
    if (!json_write_line(STDOUT_FILENO, message))
        rpc->output_ended = true;
    json_decref(message);
}

void rpc_notify(struct rpc *rpc, const char *method, json_t *params)
{
    send_message(rpc,
                 json_pack("{ss ss so}", "jsonrpc", "2.0", "method", method, "params", params));
}

void rpc_drop(struct rpc_request *request)
{
    struct rpc_batch *batch = request->batch;
    if (batch && --batch->open == 0) {
        if (json_array_size(batch->replies))
            send_message(request->rpc, json_incref(batch->replies));
        json_decref(batch->replies);
        free(batch);
    }
    json_decref(request->message);
    free(request);
}

static void reply(struct rpc_request *request, const char *kind, json_t *body)
{
    json_t *message = json_pack("{ss sO? so}", "jsonrpc", "2.0", "id", request->id, kind, body);
    if (request->batch)
        json_array_append_new(request->batch->replies, message);
    else
        send_message(request->rpc, message);
    rpc_drop(request);
}

void rpc_answer(struct rpc_request *request, json_t *result)
{
    reply(request, "result", result);
}

void rpc_refuse(struct rpc_request *request, int code, const char *message, json_t *data)
{
    reply(request, "error",
          json_pack("{si ss so*}", "code", code, "message", message, "data", data));
}

static struct rpc_request *new_request(struct rpc *rpc, json_t *message, struct rpc_batch *batch)
{
    struct rpc_request *request = xcalloc(1, sizeof *request);
    json_t *id = json_object_get(message, "id");
    *request = (struct rpc_request){
        .rpc = rpc,
        .message = json_incref(message),
        .id = json_is_string(id) || json_is_integer(id) ? id : NULL,
        .params = json_object_get(message, "params"),
        .method = json_get_text(message, "method"),
        .batch = batch,
    };
    return request;
}

/* It is freed with the last of its `count` requests. */
static struct rpc_batch *new_batch(size_t count)
{
    struct rpc_batch *batch = xcalloc(1, sizeof *batch);
    *batch = (struct rpc_batch){json_array(), count};
    return batch;
}

static bool is_well_formed(const struct rpc_request *request)
{
    if (!request->method || !json_text_is(request->message, "jsonrpc", "2.0"))
        return false;
    if (json_object_get(request->message, "id") && !request->id)
        return false;
    return !request->params || json_is_object(request->params);
}

static void take_message(struct rpc *rpc, json_t *message, struct rpc_batch *batch)
{
    struct rpc_request *request = new_request(rpc, message, batch);
    bool has_answer = json_object_get(message, "result") || json_object_get(message, "error");
    if (!request->method && has_answer)
        rpc_drop(request); /* a response, though nothing was asked */
    else if (!is_well_formed(request))
        rpc_refuse(request, RPC_INVALID_REQUEST,
                   "a request has \"jsonrpc\":\"2.0\", a method, a string or an integer as its id, "
                   "and an object as its params",
                   NULL);
    else
        rpc->serve(rpc->context, request);
}

/* Answers each request that the scanner has found, so that no client is left waiting. */
static void refuse_line(struct rpc *rpc, int code, const char *why)
{
    const json_t *ids = rpc->scanner.ids;
    size_t count = json_array_size(ids);
    if (count == 0 || (count > 1 && !rpc->scanner.is_batch)) {
        rpc_refuse(new_request(rpc, NULL, NULL), code, why, NULL);
        return;
    }

    struct rpc_batch *batch = rpc->scanner.is_batch ? new_batch(count) : NULL;
    for (size_t i = 0; i < count; i++) {
        json_auto_t *stand_in = json_pack("{sO}", "id", json_array_get(ids, i));
        rpc_refuse(new_request(rpc, stand_in, batch), code, why, NULL);
    }
}

static void refuse_unparsed(struct rpc *rpc, const json_error_t *fault)
{
    CLEANUP(buffer_free) struct buffer why = {0};
    buffer_append_text(&why, "the line is not JSON of well-formed Unicode, or repeats a key: ");
    text_escape(&why, fault->text, strlen(fault->text));

    ids_scan(&rpc->scanner, rpc->line.data, rpc->line.size);
    refuse_line(rpc, RPC_PARSE_ERROR, why.data);
}

static void take_line(struct rpc *rpc)
{
    if (strspn(rpc->line.data, " \t\r") == rpc->line.size)
        return;

    json_error_t fault;
    size_t flags = JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL | JSON_DECODE_ANY;
    json_auto_t *json = json_loadb(rpc->line.data, rpc->line.size, flags, &fault);
    size_t count = json_array_size(json);
    if (!json) {
        refuse_unparsed(rpc, &fault);
    } else if (count > BATCH_MAX) {
        refuse_line(rpc, RPC_INVALID_REQUEST, "a batch may have 64 messages");
    } else if (count == 0) {
        take_message(rpc, json, NULL);
    } else {
        struct rpc_batch *batch = new_batch(count);
        for (size_t i = 0; i < count; i++)
            take_message(rpc, json_array_get(json, i), batch);
    }
}

static void take_piece(struct rpc *rpc, const char *bytes, size_t size, bool ends_line)
{
    if (!rpc->skipping && rpc->line.size + size > LINE_SIZE_MAX) {
        rpc->skipping = true;
        ids_scan(&rpc->scanner, rpc->line.data, rpc->line.size);
    }
    if (rpc->skipping)
        ids_scan(&rpc->scanner, bytes, size);
    else
        buffer_append(&rpc->line, bytes, size);
    if (!ends_line)
        return;

    if (rpc->skipping)
        refuse_line(rpc, RPC_INVALID_REQUEST, "a message may have 8 MiB");
    else
        take_line(rpc);

    buffer_free(&rpc->line);
    ids_reset(&rpc->scanner);
    rpc->skipping = false;
}

void rpc_receive(struct rpc *rpc)
{
    char bytes[READ_SIZE];
    ssize_t size = read(STDIN_FILENO, bytes, sizeof bytes);
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (size <= 0) {
        rpc->input_ended = true;
        take_piece(rpc, "", 0, true); /* the last line may lack its newline */
        return;
    }

    const char *at = bytes, *end = bytes + size;
    for (const char *newline; (newline = memchr(at, '\n', (size_t)(end - at))); at = newline + 1)
        take_piece(rpc, at, (size_t)(newline - at), true);
    take_piece(rpc, at, (size_t)(end - at), false);
}
