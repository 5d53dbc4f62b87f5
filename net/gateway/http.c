/*
 * HTTP toward the guest. Requests are taken one at a time, so pipelined ones wait their turn in
 * the stream. Nothing here decides anything: the broker judges each request for itself.
 */
#include <string.h>

#include "net/gateway/session.h"

#define LINGER_MS 5000

enum next {
    NEXT_REQUEST,
    NEXT_CLOSE,
    NEXT_RESET,
    NEXT_TUNNEL
};

struct exchange {
    struct session *session;
    struct buffer text; /* holds the request's strings */
    struct head request;
    struct buffer out; /* on its way to the guest or to the broker */
    bool answered;
};

static bool flush(struct exchange *exchange)
{
    struct session *session = exchange->session;
    size_t size = exchange->out.size;
    exchange->out.size = 0;
    return stream_write(&session->guest, session->main, exchange->out.data, size);
}

/* Closing with bytes unread would reset the connection, and the client might miss the answer. */
static enum next flush_and_linger(struct exchange *exchange)
{
    struct session *session = exchange->session;
    fiber_set_timeout(session->main, LINGER_MS);
    if (!flush(exchange))
        return NEXT_RESET;
    stream_end_tls(&session->guest, session->main);
    link_shutdown(session->connection);
    do
        session->guest.unread.size = 0;
    while (stream_fill(&session->guest, session->main));
    return NEXT_CLOSE;
}

static enum next refuse(struct exchange *exchange, const char *reason)
{
    session_report(exchange->session, reason);
    struct buffer body = {0};
    buffer_printf(&body, "{\"error\":\"bad_request\",\"reason\":\"%s\"}\n", reason);
    buffer_printf(&exchange->out,
                  "HTTP/1.1 400 Bad Request\r\nContent-Type: application/json\r\n"
                  "Content-Length: %zu\r\nConnection: close\r\n\r\n%s",
                  body.size, body.data);
    buffer_free(&body);
    return flush_and_linger(exchange);
}

static enum next refuse_http2(struct exchange *exchange)
{
    /* RFC 9113: empty SETTINGS, then GOAWAY with HTTP_1_1_REQUIRED. */
    static const uint8_t frames[] = {0, 0, 0, 4, 0, 0, 0, 0, 0, 0, 0, 8, 7,
                                     0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x0d};
    session_report(exchange->session, "a `url` grant speaks HTTP/1.1; HTTP/2 and gRPC need `tcp`");
    buffer_append(&exchange->out, frames, sizeof frames);
    return flush_and_linger(exchange);
}

/* Checks as much of the body as is here, so that a request known to be bad is never begun. */
static const char *check_ahead(struct body body, struct piece input)
{
    const char *problem = NULL;
    for (struct piece data = {.size = 1}; data.size && !problem;)
        problem = body_decode(&body, &input, &data);
    return problem;
}

/* Gathers what the broker has ready, so that a small response reaches the guest in one piece. */
static bool receive(struct exchange *exchange)
{
    struct session *session = exchange->session;
    bool full = exchange->out.size >= EXCHANGE_PAYLOAD_MAX / 2;
    if (exchange->out.size && (full || !fd_is_ready(session->broker, POLLIN))) {
        if (!flush(exchange))
            return false;
        fiber_wake(session->sender);
        fiber_yield(session->main);
    }
    return exchange_receive(session->main, session->broker, &session->message);
}

static enum next relay_response(struct exchange *exchange)
{
    const struct message *message = &exchange->session->message;
    struct head response;
    if (!receive(exchange) || !head_decode(&response, message->data, message->size))
        return NEXT_RESET;
    exchange->answered = true;
    bool upgraded = strcmp(response.status, "101") == 0;
    response.chunked = response.length == HTTP_UNKNOWN_LENGTH && !exchange->request.old;
    if (exchange->request.close && !upgraded)
        head_add(&response, "Connection", "close");
    buffer_printf(&exchange->out, "HTTP/1.1 %s %s\r\n", response.status, response.reason);
    head_write_fields(&response, &exchange->out);

    for (bool more = response.length != HTTP_NO_BODY; more; more = message->type == EXCHANGE_DATA) {
        if (!receive(exchange)) {
            flush(exchange);
            return NEXT_RESET;
        }
        if (response.chunked)
            body_append_chunk(&exchange->out, message->data, message->size);
        else
            buffer_append(&exchange->out, message->data, message->size);
    }
    if (!flush(exchange))
        return NEXT_RESET;
    return upgraded ? NEXT_TUNNEL : exchange->request.close ? NEXT_CLOSE : NEXT_REQUEST;
}

static enum next forward(struct exchange *exchange)
{
    struct session *session = exchange->session;
    struct fiber *self = session->main;
    struct buffer *out = &exchange->out;
    head_encode(&exchange->request, out);
    bool sent = exchange_send(self, session->broker, EXCHANGE_REQUEST, out->data, out->size);
    out->size = 0;
    if (!sent)
        return NEXT_RESET;
    if (!exchange->request.old && head_lists(&exchange->request, "Expect", "100-continue"))
        buffer_append_text(out, "HTTP/1.1 100 Continue\r\n\r\n");

    session->body_sent = exchange->request.length == HTTP_NO_BODY;
    exchange->answered = false;
    fiber_start(&session->gateway->fibers, session_send, session, &session->sender);
    enum next next = relay_response(exchange);
    /* Many clients read no answer until they have written the whole body. */
    while (next != NEXT_RESET && !session->body_sent && fiber_join(self, &session->sender))
        continue;
    if (next != NEXT_RESET && !session->body_sent)
        next = NEXT_CLOSE;
    fiber_stop(self, &session->sender);
    self->cancelled = false;
    if (session->guest.malformed && !exchange->answered)
        return refuse(exchange, session->guest.problem);
    return next;
}

static enum next serve_request(struct exchange *exchange)
{
    struct session *session = exchange->session;
    struct stream *guest = &session->guest;
    struct buffer *text = &exchange->text;
    if (!stream_read_head(guest, session->main, text))
        return guest->malformed ? refuse(exchange, guest->problem) : NEXT_CLOSE;
    if (strcmp(text->data, "PRI * HTTP/2.0\r\n\r\n") == 0)
        return refuse_http2(exchange);
    const char *problem = head_parse_request(&exchange->request, text->data, text->size);
    if (!problem) {
        session->body = body_begin(&exchange->request);
        problem = check_ahead(session->body, guest->unread);
    }
    return problem ? refuse(exchange, problem) : forward(exchange);
}

bool session_serve_http(struct session *session)
{
    struct exchange exchange = {.session = session};
    enum next next;
    do
        next = serve_request(&exchange);
    while (next == NEXT_REQUEST);
    buffer_free(&exchange.text);
    buffer_free(&exchange.out);
    return next == NEXT_TUNNEL ? session_tunnel(session) : next == NEXT_CLOSE;
}
