/* JSON-RPC 2.0 on stdin and stdout, a message to a line. Only this file writes to stdout. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "clients/mcp/ids.h"

enum rpc_code {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_METHOD_NOT_FOUND = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_INTERNAL_ERROR = -32603,
};

struct rpc_request {
    struct rpc *rpc;
    json_t *message;
    json_t *id; /* NULL in a notification */
    json_t *params;
    const char *method;
    struct rpc_batch *batch;
};

struct rpc {
    /* It must pass the request to rpc_answer, rpc_refuse or rpc_drop, now or later. */
    void (*serve)(void *context, struct rpc_request *request);
    void *context;
    bool input_ended, output_ended;

    struct buffer line;
    bool skipping;             /* the rest of a line that is too long */
    struct id_scanner scanner; /* for a line that cannot be served */
};

/* Reads once, and serves each message that is then whole. */
void rpc_receive(struct rpc *rpc);

/* Each takes the reference to its JSON. The first three free the request. */
void rpc_answer(struct rpc_request *request, json_t *result);
void rpc_refuse(struct rpc_request *request, int code, const char *message, json_t *data);
void rpc_drop(struct rpc_request *request);
void rpc_notify(struct rpc *rpc, const char *method, json_t *params);
