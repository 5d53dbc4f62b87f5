/*
 * A write gets a new connection to itself, and is never sent twice. A read may use a connection
 * that was kept, and is sent again only if that has died and the read is beyond doubt harmless.
 */
#include "net/broker/send.h"

#include "net/broker/enforce.h"
#include "net/broker/receive.h"

#define BAD_ANSWER "the server's answer is bad"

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
    if (request_writes(request) || request->body_state != BODY_HELD)
        return true;
    return body->size && body->data[0] != '{' && body->data[0] != '[';
}

static bool prepare(struct transfer *transfer, const char *target)
{
    struct request *request = transfer->request;
    struct connection *connection = request->connection;
    struct head *head = &transfer->outgoing.head;

    transfer->outgoing.body = (struct piece){request->body.data, request->body.size};
    head->method = request->head.method;
    head->target = target;
    head->length = request->head.length;
    head->chunked = head->length == HTTP_UNKNOWN_LENGTH;
    head->close = must_be_last(request);

    head_add(head, "Host", connection->authority);
    for (size_t i = 0; i < request->head.count; i++)
        head_add(head, request->head.fields[i].name, request->head.fields[i].value);
    if (request->kind == REQUEST_WEBSOCKET)
        head_add(head, "Upgrade", "websocket");

    return credential_add(&connection->route->keeper, &transfer->outgoing, &request->failure);
}

/* Whatever a server says between requests, its closing included, makes the connection unfit. */
static bool is_fit(const struct stream *server)
{
    if (!server->transport || server->unread.size)
        return false;
    return !(server->tls && SSL_has_pending(server->tls)) && !fd_is_ready(server->fd, POLLIN);
}

static bool connect_to_server(struct transfer *transfer)
{
    struct request *request = transfer->request;
    struct connection *connection = request->connection;

    transfer->reused = !request_writes(request) && is_fit(transfer->server);
    if (transfer->reused)
        return true;

    stream_close(transfer->server);
    return dial(&connection->route->dialler, &connection->endpoint, transfer->server,
                &request->failure);
}

/* The server may stall only for so long. */
static bool write_patiently(const struct transfer *transfer, const struct buffer *bytes)
{
    struct piece piece = {bytes->data, bytes->size};
    bool sent = stream_write(transfer->server, piece, timeout_of(transfer->request));

    fiber_self()->deadline = 0;
    return sent;
}

/* `body` is all of the body, or nothing. */
static bool send_head(struct transfer *transfer, struct piece body)
{
    struct head *head = &transfer->outgoing.head;

    /* RFC 9110 §7.8: Connection has to name an upgrade. */
    if (head_find(head, "Upgrade"))
        head_add(head, "Connection", "Upgrade");
    else if (head->close)
        head_add(head, "Connection", "close");

    CLEANUP(buffer_free) struct buffer out = {0};
    buffer_printf(&out, "%s %s HTTP/1.1\r\n", head->method, head->target);
    head_write_fields(head, &out);
    size_t head_bytes = out.size;
    buffer_append(&out, body.data, body.size);

    bool sent = write_patiently(transfer, &out);
    explicit_bzero(out.data, head_bytes); /* it may hold a credential */
    return sent;
}

static bool send_data(const struct transfer *transfer, struct piece data)
{
    CLEANUP(buffer_free) struct buffer out = {0};
    body_append(&out, data, transfer->outgoing.head.chunked);
    return write_patiently(transfer, &out);
}

static bool upload(struct transfer *transfer)
{
    struct request *request = transfer->request;
    struct piece held = transfer->outgoing.body;

    /* One of the two loops has nothing to do. */
    while (held.size) {
        if (!send_data(transfer, piece_take(&held, EXCHANGE_PAYLOAD_MAX)))
            return false;
        fiber_yield();
    }
    while (request->body_state == BODY_ARRIVING) {
        struct piece data;
        if (!receive_body(request, &data))
            return false;
        if (!enforce_spend(request, data.size))
            return false;
        if (data.size && !send_data(transfer, data))
            return false;
        fiber_yield();
    }

    /* No data is the end of the body. */
    return send_data(transfer, (struct piece){0});
}

/* The main fiber listens meanwhile, since a server may answer before it has read the body. */
static void run_sender(void *argument)
{
    struct transfer *transfer = argument;
    struct request *request = transfer->request;

    transfer->uploaded = upload(transfer);
    if (fiber_self()->cancelled)
        return;

    if (request->failure.kind != FAILURE_NONE) {
        fiber_cancel(request->main);
    } else if (!transfer->response.status) {
        /* The server's time to answer begins now, unless it has used that up by not reading. */
        bool stalled = transfer->server->cause == ETIMEDOUT;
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
    size_t size = head_size(&outgoing->head) + outgoing->body.size;
    if (!enforce_spend(request, size))
        return false;
    if (request->stage == STAGE_ADMITTED && !request->main->cancelled)
        request->stage = STAGE_SENT;

    bool at_once = request->body_state == BODY_HELD && outgoing->body.size <= EXCHANGE_PAYLOAD_MAX;
    if (!send_head(transfer, at_once ? outgoing->body : (struct piece){0}))
        return send_fail(transfer, "cannot send the request");

    transfer->uploaded = at_once;
    if (at_once)
        fiber_set_timeout(request->main, timeout_of(request));
    else
        fiber_start(run_sender, transfer, &request->sender);
    return true;
}

/* The head may be an interim one. Its strings last until the next head is read. */
static bool read_head(struct transfer *transfer, struct head *head)
{
    struct request *request = transfer->request;
    struct stream *server = transfer->server;
    struct buffer *text = &transfer->response_text;

    bool whole = stream_read_head(server, text);
    if (whole || server->unread.size)
        transfer->reused = false;

    if (!whole && server->cause == ETIMEDOUT)
        return give_up_for(ETIMEDOUT, &request->failure,
                           "the server did not answer in %g s; the grant's `timeout` sets that",
                           (double)timeout_of(request) / 1000);
    if (!whole)
        return send_fail(transfer,
                         server->cause == EBADMSG ? BAD_ANSWER : "no answer from the server");

    bool to_head_request = strcmp(request->head.method, "HEAD") == 0;
    const char *problem = head_parse_response(head, text->data, text->size, to_head_request);
    if (problem)
        return give_up(&request->failure, BAD_ANSWER ": %s", problem);
    return true;
}

static bool await_answer(struct transfer *transfer)
{
    struct request *request = transfer->request;
    struct head head;

    /* Interim responses are dropped. */
    do {
        if (!read_head(transfer, &head))
            return false;
        if (!enforce_spend(request, head_size(&head)))
            return false;
    } while (head.status[0] == '1' && strcmp(head.status, "101") != 0);

    bool wanted = request->kind == REQUEST_WEBSOCKET && head_lists(&head, "Upgrade", "websocket");
    if (head.status[0] == '1' && !wanted)
        return give_up(&request->failure,
                       BAD_ANSWER ": it switches to a protocol that was not asked for");

    transfer->response = head;
    transfer->body = body_begin(&head);
    request->main->deadline = 0;
    return true;
}

static bool attempt(struct transfer *transfer, struct request *request, const char *target)
{
    *transfer = (struct transfer){.request = request, .server = &request->connection->server};

    if (!prepare(transfer, target))
        return false;
    if (!connect_to_server(transfer))
        return false;
    if (!transmit(transfer))
        return false;
    return await_answer(transfer);
}

/* A connection that was kept may die just as it is used. No write is sent on one. */
static bool deserves_another_try(const struct transfer *transfer)
{
    const struct request *request = transfer->request;
    bool safe = !strcmp(request->head.method, "GET") || !strcmp(request->head.method, "HEAD");

    return safe && request->body_state == BODY_HELD && transfer->reused &&
           request->failure.kind == FAILURE_UPSTREAM;
}

bool send_request(struct transfer *transfer, struct request *request, const char *target)
{
    while (!attempt(transfer, request, target)) {
        bool again = deserves_another_try(transfer);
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
    bool clean = whole && transfer->uploaded && !transfer->response.close &&
                 !transfer->outgoing.head.close && request->kind != REQUEST_WEBSOCKET;

    stop_sender(request);
    outgoing_free(&transfer->outgoing);
    buffer_free(&transfer->response_text);
    request->main->deadline = 0;
    if (switched)
        return;

    if (request->failure.kind == FAILURE_DENIED)
        hang_up(transfer->server);
    else if (!clean || request->main->cancelled)
        stream_close(transfer->server);
}

bool send_fail(const struct transfer *transfer, const char *doing)
{
    const struct stream *server = transfer->server;
    return give_up_for(server->cause, &transfer->request->failure, "%s: %s", doing,
                       server->problem);
}
