/*
 * A write gets a new connection to itself, and is never sent twice. A read may use a connection
 * that was kept, and is sent again only if that has died and the read is beyond doubt harmless.
 */
#include "net/broker/send.h"

#include "net/broker/enforce.h"
#include "net/broker/receive.h"

static struct upstream *upstream_of(const struct transfer *transfer)
{
    return &transfer->request->connection->upstream;
}

static uint64_t timeout_of(const struct request *request)
{
    return request->connection->route->dialler.timeout_ms;
}

/*
 * A server that does not read a body takes it for the next request, which nobody has
 * judged. So a connection outlives a body only if that begins like JSON, as no request does.
 */
static bool must_be_last(const struct request *request)
{
    const struct buffer *body = &request->body;
    if (request_writes(request) || request->body_state != BODY_HELD || request->trailers.size)
        return true;
    return body->size && body->data[0] != '{' && body->data[0] != '[';
}

static bool prepare(struct transfer *transfer, const char *target)
{
    struct request *request = transfer->request;
    struct connection *connection = request->connection;
    struct head *head = &transfer->outgoing.head;

    struct piece body = {request->body.data, request->body.size};
    outgoing_init(&transfer->outgoing, &request->head, connection->authority, body);
    head->target = target;
    head->close = must_be_last(request);
    head->chunked = request->trailers.size > 0;

    if (request->kind == REQUEST_WEBSOCKET)
        head_add(head, "Upgrade", "websocket");
    else if (request->takes_trailers)
        head_add(head, "TE", "trailers");

    return credential_add(&connection->route->keeper, &transfer->outgoing, &request->failure);
}

static bool upload(struct transfer *transfer)
{
    struct request *request = transfer->request;
    struct piece held = transfer->outgoing.body;

    /* One of the two loops has nothing to do. */
    while (held.size) {
        if (!upstream_send_data(upstream_of(transfer), piece_take(&held, EXCHANGE_PAYLOAD_MAX)))
            return false;
        fiber_yield();
    }
    while (request->body_state == BODY_ARRIVING) {
        struct piece data;
        if (!receive_body(request, &data))
            return false;
        if (!enforce_spend(request, data.size + request->trailers.size))
            return false;
        if (data.size && !upstream_send_data(upstream_of(transfer), data))
            return false;
        fiber_yield();
    }

    struct head trailers;
    fields_decode(&trailers, (struct piece){request->trailers.data, request->trailers.size});
    return upstream_send_end(upstream_of(transfer), &trailers);
}

/* The main fiber listens meanwhile, since a server may answer before it has read the body. */
static void run_sender(void *argument)
{
    struct transfer *transfer = argument;
    struct request *request = transfer->request;

    transfer->upload = upload(transfer) ? UPLOAD_WHOLE : UPLOAD_BROKEN;
    if (fiber_self()->cancelled)
        return;

    if (request->failure.kind != FAILURE_NONE) {
        fiber_cancel(request->main);
    } else if (!transfer->response.status) {
        /* The server's time to answer begins now, unless it has used that up by not reading. */
        bool stalled = upstream_of(transfer)->stream.cause == ETIMEDOUT;
        fiber_set_timeout(request->main, stalled ? 1 : timeout_of(request));
    }
}

/* To stop the sender is no failure of the request's. */
static void stop_sender(struct request *request)
{
    bool had_failed = request->failure.kind != FAILURE_NONE;
    fiber_stop(&request->sender);

    if (!had_failed && !request->main->cancelled)
        request->failure.kind = FAILURE_NONE;
}

static bool transmit(struct transfer *transfer)
{
    struct request *request = transfer->request;
    const struct outgoing *outgoing = &transfer->outgoing;

    /* A held body is paid for first, so that a budget never cuts a write in two. */
    size_t size = head_size(&outgoing->head) + outgoing->body.size + request->trailers.size;
    if (!enforce_spend(request, size))
        return false;
    if (request->stage == STAGE_ADMITTED && !request->main->cancelled)
        request->stage = STAGE_SENT;

    bool at_once = request->body_state == BODY_HELD && !request->trailers.size &&
                   outgoing->body.size <= EXCHANGE_PAYLOAD_MAX;
    if (!upstream_send_head(upstream_of(transfer), &outgoing->head,
                            at_once ? outgoing->body : (struct piece){0}))
        return upstream_fail(upstream_of(transfer), "cannot send the request", &request->failure);

    if (at_once) {
        transfer->upload = UPLOAD_WHOLE;
        fiber_set_timeout(request->main, timeout_of(request));
    } else {
        transfer->upload = UPLOAD_GOING;
        fiber_start(run_sender, transfer, &request->sender);
    }
    return true;
}

static bool fail_for_lack_of_head(struct request *request)
{
    const struct upstream *upstream = &request->connection->upstream;
    if (upstream->stream.cause == ETIMEDOUT)
        return fail_as(&request->failure, FAILURE_TIMEOUT,
                       "the server did not answer in %g s; the grant's `timeout` sets that",
                       (double)timeout_of(request) / 1000);

    bool bad = upstream->stream.cause == EBADMSG;
    return upstream_fail(upstream, bad ? "the server's answer is bad" : "no answer from the server",
                         &request->failure);
}

static bool await_answer(struct transfer *transfer)
{
    struct request *request = transfer->request;
    bool to_head_request = strcmp(request->head.method, "HEAD") == 0;
    struct head head;

    /* Interim responses are dropped. */
    do {
        if (!upstream_read_head(upstream_of(transfer), &head, to_head_request))
            return fail_for_lack_of_head(request);
        if (!enforce_spend(request, head_size(&head)))
            return false;
    } while (head.status[0] == '1' && strcmp(head.status, "101") != 0);

    bool wanted = request->kind == REQUEST_WEBSOCKET && head_lists(&head, "Upgrade", "websocket");
    if (head.status[0] == '1' && !wanted)
        return give_up(&request->failure, "the server's answer is bad: it switches to a protocol "
                                          "that was not asked for");

    transfer->response = head;
    request->main->deadline = 0;
    return true;
}

static bool attempt(struct transfer *transfer, const char *target)
{
    struct request *request = transfer->request;

    transfer->response.status = NULL;
    if (!prepare(transfer, target))
        return false;
    if (!upstream_connect(upstream_of(transfer), request_writes(request), &request->failure))
        return false;
    if (!transmit(transfer))
        return false;
    return await_answer(transfer);
}

/* A connection that was kept may die just as it is used. No write is sent on one. */
static bool deserves_another_try(const struct request *request)
{
    bool safe = !strcmp(request->head.method, "GET") || !strcmp(request->head.method, "HEAD");

    return safe && request->body_state == BODY_HELD && request->connection->upstream.reused &&
           request->failure.kind == FAILURE_UPSTREAM;
}

bool send_request(struct transfer *transfer, struct request *request, const char *target)
{
    transfer->request = request;

    while (!attempt(transfer, target)) {
        bool again = deserves_another_try(request);
        send_finish(transfer, false);
        if (!again || request->main->cancelled)
            return false;
        request->failure.kind = FAILURE_NONE;
    }
    return true;
}

void send_finish(struct transfer *transfer, bool whole)
{
    struct request *request = transfer->request;
    bool switched = whole && strcmp(transfer->response.status, "101") == 0;
    bool clean = whole && transfer->upload == UPLOAD_WHOLE && !transfer->response.close &&
                 !transfer->outgoing.head.close && request->kind != REQUEST_WEBSOCKET;

    stop_sender(request);
    outgoing_free(&transfer->outgoing);
    request->main->deadline = 0;
    if (switched)
        return;

    enum upstream_end end = clean && !request->main->cancelled ? UPSTREAM_KEEP : UPSTREAM_CLOSE;
    if (request->failure.kind == FAILURE_DENIED)
        end = UPSTREAM_RESET;
    upstream_finish(upstream_of(transfer), end);
}
