/* Writes a request afresh from its typed fields, sends it, and waits for the head of the answer. */
#include <string.h>

#include "net/broker/request.h"

static bool is_write(const struct request *request)
{
    return request->decision.verdict == VERDICT_WRITE;
}

/*
 * A server that does not read a body takes it for the next request, which nobody has judged. So a
 * connection outlives a body only if that begins like JSON, as no request does.
 */
static bool is_last(const struct request *request)
{
    const struct buffer *body = &request->body;
    return is_write(request) || !request->held ||
           (body->size && body->data[0] != '{' && body->data[0] != '[');
}

static bool write_head(const struct request *request, struct buffer *out)
{
    struct connection *connection = request->connection;
    struct route *route = connection->route;
    struct head head = request->head;
    memmove(head.fields + 1, head.fields, head.count++ * sizeof *head.fields);
    head.fields[0] = (struct field){"Host", connection->authority.data};
    head.chunked = head.length == HTTP_UNKNOWN_LENGTH;
    if (request->websocket)
        head_add(&head, "Upgrade", "websocket");
    if (request->websocket || is_last(request))
        head_add(&head, "Connection", request->websocket ? "Upgrade" : "close");
    if (route->grant->credential.kind != CREDENTIAL_NONE)
        head_add(&head, "Accept-Encoding", "identity");
    struct error error;
    return wallet_write_request(&route->wallet, route->grant, &connection->broker->identity, head,
                                &request->body, out, &error) ||
           give_up(connection, "%s", error.text);
}

/* The server gets its time for each piece. */
static bool send_bytes(struct connection *connection, struct fiber *self, const char *bytes,
                       size_t size)
{
    bool sent = true;
    for (size_t done = 0; sent && done < size; done += EXCHANGE_PAYLOAD_MAX) {
        fiber_set_timeout(self, upstream_timeout_ms(connection));
        sent = stream_write(&connection->upstream, self, bytes + done,
                            MIN(size - done, EXCHANGE_PAYLOAD_MAX));
    }
    self->deadline = 0;
    return sent;
}

static void stream_body(struct request *request, struct fiber *self)
{
    struct connection *connection = request->connection;
    struct buffer chunk = {0};
    bool sent = true;
    for (struct piece data; sent && !request->body_ended; fiber_yield(self)) {
        sent = request_read_body(request, self, &data);
        if (sent && request->head.length == HTTP_UNKNOWN_LENGTH) {
            chunk.size = 0;
            body_append_chunk(&chunk, data.data, data.size);
            data = (struct piece){chunk.data, chunk.size};
        }
        sent = sent && connection_spend(connection, data.size) &&
               send_bytes(connection, self, data.data, data.size);
        /* Before any wait: the answer may be complete by then. */
        request->body_sent = sent && request->body_ended;
    }
    buffer_free(&chunk);
}

/* The sender. The main fiber listens meanwhile, since a server may answer early. */
static void send_body(struct fiber *self, void *argument)
{
    struct request *request = argument;
    struct connection *connection = request->connection;
    if (request->held)
        request->body_sent = send_bytes(connection, self, request->body.data, request->body.size);
    else
        stream_body(request, self);
    if (self->cancelled)
        return;
    if (connection->failure)
        fiber_cancel(connection->main);
    else if (!request->status)
        fiber_set_timeout(connection->main,
                          connection->upstream.timed_out ? 1 : upstream_timeout_ms(connection));
    fiber_wake(connection->main);
}

static bool send_request(struct request *request)
{
    struct connection *connection = request->connection;
    struct buffer out = {0};
    /* A held body is paid for first, so that a budget never cuts a write in two. */
    bool sent =
        write_head(request, &out) && connection_spend(connection, out.size + request->body.size);
    request->body_sent = request->held && request->body.size <= EXCHANGE_PAYLOAD_MAX;
    if (sent && request->body_sent && request->body.size)
        buffer_append(&out, request->body.data, request->body.size);
    request->sent |= sent && !connection->main->cancelled;
    connection->committed = request->sent && is_write(request) && !request->capture;
    sent = sent && (send_bytes(connection, connection->main, out.data, out.size) ||
                    upstream_fail(connection, "cannot send the request"));
    buffer_free(&out);
    if (sent && request->body_sent)
        fiber_set_timeout(connection->main, upstream_timeout_ms(connection));
    else if (sent)
        fiber_start(&connection->broker->fibers, send_body, request, &connection->sender);
    return sent;
}

static bool receive_head(struct request *request, struct head *response, struct buffer *text)
{
    struct connection *connection = request->connection;
    for (;;) {
        if (!stream_read_head(&connection->upstream, connection->main, text)) {
            if (connection->upstream.timed_out)
                connection_fail(
                    connection, FAILURE_TIMEOUT,
                    "the server did not answer in %g s; the grant's `timeout` sets that",
                    (double)upstream_timeout_ms(connection) / 1000);
            return upstream_fail(connection, "no answer from the server");
        }
        if (!connection_spend(connection, text->size))
            return false;
        const char *problem = head_parse_response(response, text->data, text->size,
                                                  strcmp(request->head.method, "HEAD") == 0);
        if (!problem && strcmp(response->status, "101") == 0 &&
            !(request->websocket && head_lists(response, "Upgrade", "websocket")))
            problem = "it switches to a protocol that was not asked for";
        if (problem)
            return give_up(connection, "the server's answer is bad: %s", problem);
        if (response->status[0] != '1' || strcmp(response->status, "101") == 0)
            return true;
    }
}

/* Whatever a server says between requests, its closing included, makes the connection unfit. */
static bool is_fit(const struct stream *upstream)
{
    return upstream->transport && !upstream->unread.size &&
           !(upstream->tls && SSL_has_pending(upstream->tls)) && !fd_is_ready(upstream->fd, POLLIN);
}

static bool exchange_heads(struct request *request, struct head *response, struct buffer *text)
{
    struct connection *connection = request->connection;
    struct stream *upstream = &connection->upstream;
    /* A kept connection may die just as it is used, and a write could not be tried again. */
    if (!is_write(request) && is_fit(upstream)) {
        if (send_request(request) && receive_head(request, response, text))
            return true;
        bool safe = !strcmp(request->head.method, "GET") || !strcmp(request->head.method, "HEAD");
        if (!safe || !request->held || connection->sender || connection->main->cancelled ||
            connection->failure != FAILURE_UPSTREAM || upstream->unread.size || text->size)
            return false;
        connection->failure = FAILURE_NONE;
    }
    upstream_close(connection, false);
    return upstream_open(connection) && send_request(request) &&
           receive_head(request, response, text);
}

bool forward_request(struct request *request)
{
    struct connection *connection = request->connection;
    struct buffer text = {0};
    struct head response;
    bool relayed = exchange_heads(request, &response, &text) && response_relay(request, &response);
    bool keep = relayed && request->body_sent && !response.close && !is_last(request);
    buffer_free(&text);
    /* Stopping the sender is no failure of the request's. */
    enum failure failure = connection->failure;
    fiber_stop(connection->main, &connection->sender);
    connection->failure = failure;
    if (relayed && request->status == 101) {
        tunnel_run(connection);
        return !connection->failure;
    }
    if (!keep || request->websocket || connection->main->cancelled)
        upstream_close(connection, failure == FAILURE_DENIED);
    return relayed;
}
