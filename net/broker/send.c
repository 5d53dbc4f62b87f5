/* What goes upstream: a request, written afresh from its typed fields, or a tunnel's bytes. */
#include "net/broker/broker.h"

/* The tunnel's sender. */
static void send_opaque(void *argument)
{
    struct request *request = argument;
    struct exchange *client = request->client;
    bool heard;
    while ((heard = exchange_receive(client)) && client->type != EXCHANGE_END &&
           request_spend(request, client->payload.size) &&
           stream_write(request->upstream, client->payload, 0))
        fiber_yield();
    request->connection->guest_closed = heard && client->type == EXCHANGE_END;
    if (request->connection->guest_closed)
        shutdown(request->upstream->fd, SHUT_WR);
    /* A server that has stopped reading may still have something to say. */
    if (!heard || request->connection->client_closed)
        fiber_cancel(request->main);
}

bool forward_tunnel(struct request *request)
{
    request->main->deadline = 0;
    request->tunnel = true;
    request->connection->guest_closed = false;
    fiber_start(send_opaque, request, &request->sender);
    for (bool sound = response_relay_tunnel(request); sound && request->sender;)
        sound = fiber_wait(-1, 0);
    fiber_stop(&request->sender);
    upstream_close(request->upstream, request->failure || !request->connection->guest_closed);
    request->tunnel = false;
    return !request->failure;
}

/*
 * A server that does not read a body takes it for the next request, which nobody has judged. So a
 * connection outlives a body only if that begins like JSON, as no request does.
 */
static bool is_last(const struct request *request)
{
    const struct buffer *body = &request->body;
    return request_writes(request) || !request->held ||
           (body->size && body->data[0] != '{' && body->data[0] != '[');
}

static bool write_head(struct request *request, struct buffer *out)
{
    struct head head = request->head;
    memmove(head.fields + 1, head.fields, head.count++ * sizeof *head.fields);
    head.fields[0] = (struct field){"Host", request->connection->authority};
    head.chunked = head.length == HTTP_UNKNOWN_LENGTH;
    if (request->websocket)
        head_add(&head, "Upgrade", "websocket");
    if (request->websocket || is_last(request))
        head_add(&head, "Connection", request->websocket ? "Upgrade" : "close");
    struct signature signature = {0};
    if (request->route->grant->credential.kind != CREDENTIAL_NONE &&
        !credential_add(request, &head, &signature))
        return false;
    buffer_printf(out, "%s %s HTTP/1.1\r\n", head.method, head.target);
    head_write_fields(&head, out);
    free(signature.key);
    free(signature.authorization);
    return true;
}

static bool send_bytes(struct request *request, const struct buffer *bytes)
{
    struct piece piece = {bytes->data, bytes->size};
    bool sent = stream_write(request->upstream, piece, request->route->timeout_ms);
    fiber_self()->deadline = 0;
    return sent;
}

/* A request's sender. The main fiber listens meanwhile, since a server may answer early. */
static void send_body(void *argument)
{
    struct request *request = argument;
    CLEANUP(buffer_free) struct buffer out = {0};
    bool sent = !request->held || send_bytes(request, &request->body);
    for (struct piece data; sent && !request->body_ended; out.size = 0) {
        fiber_yield();
        sent = request_read_body(request, &data);
        body_append(&out, data, request->head.length == HTTP_UNKNOWN_LENGTH);
        sent = sent && request_spend(request, out.size) && send_bytes(request, &out);
    }
    request->body_sent = sent;
    if (fiber_self()->cancelled)
        return;
    if (request->failure)
        fiber_cancel(request->main);
    else if (!request->status)
        fiber_set_timeout(request->main,
                          request->upstream->cause == ETIMEDOUT ? 1 : request->route->timeout_ms);
}

static bool send_request(struct request *request)
{
    CLEANUP(buffer_free) struct buffer out = {0};
    /* A held body is paid for first, so that a budget never cuts a write in two. */
    if (!write_head(request, &out) || !request_spend(request, out.size + request->body.size))
        return false;
    request->body_sent = request->held && request->body.size <= EXCHANGE_PAYLOAD_MAX;
    buffer_append(&out, request->body.data, request->body_sent ? request->body.size : 0);
    request->sent |= !request->main->cancelled;
    request->committed = request->sent && request_writes(request) && !request->capture;
    if (!send_bytes(request, &out))
        return upstream_fail(request, "cannot send the request");
    if (request->body_sent)
        fiber_set_timeout(request->main, request->route->timeout_ms);
    else
        fiber_start(send_body, request, &request->sender);
    return true;
}

/* Sends the request, and waits for the head of its answer, whose strings go in `text`. */
static bool ask_server(struct request *request, struct head *response, struct buffer *text)
{
    if (!send_request(request))
        return false;
    while (stream_read_head(request->upstream, text) && request_spend(request, text->size)) {
        const char *problem = head_parse_response(response, text->data, text->size,
                                                  strcmp(request->head.method, "HEAD") == 0);
        if (problem)
            return give_up(request, "the server's answer is bad: %s", problem);
        if (strcmp(response->status, "101") == 0)
            return (request->websocket && head_lists(response, "Upgrade", "websocket")) ||
                   give_up(request, "the server's answer is bad: it switches to a protocol that "
                                    "was not asked for");
        if (response->status[0] != '1')
            return true;
    }
    if (request->upstream->cause == ETIMEDOUT)
        request_fail(request, FAILURE_TIMEOUT,
                     "the server did not answer in %g s; the grant's `timeout` sets that",
                     (double)request->route->timeout_ms / 1000);
    return upstream_fail(request, "no answer from the server");
}

/* Whatever a server says between requests, its closing included, makes the connection unfit. */
static bool is_fit(const struct stream *upstream)
{
    return upstream->transport && !upstream->unread.size &&
           !(upstream->tls && SSL_has_pending(upstream->tls)) && !fd_is_ready(upstream->fd, POLLIN);
}

static bool connect_and_ask(struct request *request, struct head *response, struct buffer *text)
{
    /* A kept connection may die just as it is used, and a write could not be tried again. */
    if (!request_writes(request) && is_fit(request->upstream)) {
        if (ask_server(request, response, text))
            return true;
        bool safe = !strcmp(request->head.method, "GET") || !strcmp(request->head.method, "HEAD");
        if (!safe || !request->held || request->sender || request->main->cancelled ||
            request->failure != FAILURE_UPSTREAM || request->upstream->unread.size || text->size)
            return false;
        request->failure = FAILURE_NONE;
    }
    upstream_close(request->upstream, false);
    return upstream_open(request) && ask_server(request, response, text);
}

bool forward_request(struct request *request)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    struct head response;
    bool relayed = connect_and_ask(request, &response, &text) && response_relay(request, &response);
    bool keep = relayed && request->body_sent && !response.close && !is_last(request);
    /* Stopping the sender is no failure of the request's. */
    enum failure failure = request->failure;
    fiber_stop(&request->sender);
    request->failure = failure;
    if (relayed && request->status == 101)
        return forward_tunnel(request);
    if (!keep || request->websocket || request->main->cancelled)
        upstream_close(request->upstream, failure == FAILURE_DENIED);
    return relayed;
}
