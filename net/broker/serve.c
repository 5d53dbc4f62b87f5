#include "net/broker/serve.h"

#include "base/alloc.h"
#include "base/text.h"
#include "net/broker/enforce.h"
#include "net/broker/hold.h"
#include "net/broker/judge.h"
#include "net/broker/receive.h"
#include "net/broker/relay.h"
#include "net/broker/reply.h"
#include "net/broker/send.h"
#include "net/broker/tunnel.h"
#include "net/git.h"
#include "policy/advice.h"

#define FAULT_MAX 256

/* Sends an admitted request, and relays the answer. Returns whether another may follow. */
static bool forward(struct request *request)
{
    struct transfer transfer;
    if (!send_request(&transfer, request, request->head.target))
        return reply_failure(request);

    bool switched = strcmp(transfer.response.status, "101") == 0;
    bool whole = relay_answer(&transfer);
    send_finish(&transfer, whole);
    if (!whole)
        return reply_failure(request);
    if (!switched)
        return true;

    tunnel_run(request);
    if (request->failure.kind != FAILURE_NONE)
        enforce_log_failure(request, NULL);
    return false;
}

/* If git's probe were planned, git would stop there, and the push itself would never be seen. */
static bool is_probe_for_plan(const struct request *request)
{
    struct piece body = {request->body.data, request->body.size};

    return request->connection->broker->planning && git_is_probe(request->head.target, body);
}

/* The whole way of an HTTP request. Returns whether another may follow. */
static bool serve_request(struct request *request)
{
    if (!receive_head(request))
        return false;
    if (!receive_normalise(request))
        return reply_failure(request);
    if (!judge_request(request))
        return reply_failure(request);

    if (!request_writes(request)) {
        if (!enforce_admit(request, "request", request_record(request, "allowed")))
            return reply_failure(request);
        return forward(request);
    }

    if (is_probe_for_plan(request))
        return reply_to_probe(request);

    if (hold_for_approval(request))
        return forward(request);
    if (json_text_is(request->approval.verdict, "verdict", "plan"))
        return reply_planned(request);
    return reply_failure(request);
}

/* The gateway has refused the guest, and says why for the log. */
static void log_fault(struct request *request)
{
    struct piece fault = piece_take(&request->connection->client.payload, FAULT_MAX);
    CLEANUP(buffer_free) struct buffer reason = {0};
    text_escape(&reason, fault.data, strnlen(fault.data, fault.size));

    failure_set(&request->failure, FAILURE_DENIED, NULL, "%s",
                reason.size ? reason.data : "a fault");
    enforce_log_failure(request, NULL);
}

/* Takes the client's latest message. Returns whether to take another. */
static bool take_message(struct connection *connection)
{
    uint32_t type = connection->client.type;
    if (type == EXCHANGE_GONE)
        connection->presence = MAX(connection->presence, CLIENT_FINISHED);

    /* DATA and END are the rest of a body whose request has been answered. */
    if (type != EXCHANGE_REQUEST && type != EXCHANGE_FAULT)
        return true;

    CLEANUP(request_end) struct request request;
    request_begin(&request, connection);
    if (type == EXCHANGE_REQUEST)
        return serve_request(&request);

    log_fault(&request);
    return false;
}

static void serve_http(struct connection *connection)
{
    struct fiber *self = fiber_self();
    if (!connection_send_opened(connection))
        return;

    while (exchange_receive(&connection->client)) {
        if (!take_message(connection))
            return;

        /* A request may have been cut, and the connection goes on. */
        self->cancelled = connection->presence == CLIENT_GONE;
        self->deadline = 0;
    }
}

static void serve_tcp(struct request *request)
{
    struct connection *connection = request->connection;
    if (!enforce_admit(request, "connect", request_record(request, "allowed")))
        return;
    if (!dial(&connection->route->dialler, &connection->endpoint, &connection->server,
              &request->failure))
        return;

    /* Only now does the guest's own `connect` succeed. */
    if (connection_send_opened(connection))
        tunnel_run(request);
}

void serve_connection_requests(struct connection *connection)
{
    if (connection->endpoint.scheme != SCHEME_TCP) {
        serve_http(connection);
        return;
    }

    struct request request;
    CLEANUP(free_text) char *advice = NULL;
    request_begin(&request, connection);

    if (connection->route) {
        serve_tcp(&request);
    } else {
        failure_set(&request.failure, FAILURE_DENIED, NULL, "no grant names this host%s",
                    connection->endpoint.port ? " and port" : "");
        advice = advice_for_endpoint(&connection->endpoint);
    }

    if (request.failure.kind != FAILURE_NONE)
        enforce_log_failure(&request, advice);
    request_end(&request);
}
