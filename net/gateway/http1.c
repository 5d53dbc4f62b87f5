/*
 * Requests are taken one at a time, so pipelined ones wait their turn in the stream. The main fiber
 * reads a head, passes it on, and relays the response. Meanwhile the sender passes on the body,
 * since a server may answer before it has read all of that, and then watches for the guest to
 * leave.
 *
 * All that the guest sends is hostile. What cannot be parsed in exactly one way is answered with
 * 400 here, and the broker is told so that it can log it.
 */
#include "net/gateway/http1.h"

#include "base/alloc.h"

/* An HTTP client that has closed its side looks the same whether it still listens or has gone. */
#define HALF_CLOSED_PATIENCE_MS 30000
#define LINGER_MS               5000

/* What follows a request. */
enum next {
    NEXT_REQUEST,
    NEXT_TUNNEL,
    NEXT_CLOSE,
    NEXT_RESET,
};

struct http1 {
    struct session *session;
    struct buffer out; /* on its way to the guest */
    bool gone_sent;    /* the broker knows that the guest has closed its side */

    /* Of the present request. */
    struct body body;
    bool body_sent;
    enum {
        RESPONSE_AWAITED,
        RESPONSE_BEGUN,
        RESPONSE_UPGRADED,
    } response;
};

static bool send_body(struct http1 *http)
{
    struct session *session = http->session;

    while (!http->body_sent) {
        struct piece data;
        if (!stream_read_body(&session->guest, &http->body, &data)) {
            session_give_up(session);
            return false;
        }

        bool ended = data.size == 0;

        /* If the broker has closed, the main fiber has yet to read what it said before. */
        if (!exchange_send(&session->broker, ended ? EXCHANGE_END : EXCHANGE_DATA, data))
            return false;
        http->body_sent = ended;
    }
    return true;
}

/* Stops the main fiber if the guest leaves, so that the broker does not work on for nobody. */
static void watch_guest(struct http1 *http)
{
    struct session *session = http->session;
    struct fiber *self = fiber_self();

    while (!session_is_broken(session)) {
        if (session->connection->guest_finished && http->response != RESPONSE_UPGRADED) {
            if (!http->gone_sent)
                http->gone_sent = exchange_send(&session->broker, EXCHANGE_GONE, (struct piece){0});
            fiber_set_timeout(self, HALF_CLOSED_PATIENCE_MS);
        }

        if (!fiber_wait(-1, 0))
            return;
        if (self->deadline && self->deadline <= loop_now())
            break;
    }
    fiber_cancel(session->connection->main);
}

static void run_sender(void *argument)
{
    struct http1 *http = argument;

    if (!send_body(http))
        return;

    fiber_wake(http->session->connection->main);
    watch_guest(http);
}

static bool flush(struct http1 *http)
{
    struct piece out = {http->out.data, http->out.size};

    http->out.size = 0;
    return stream_write(&http->session->guest, out, 0);
}

/* Closing with bytes unread would reset the connection, and the client might miss the answer. */
static enum next flush_and_linger(struct http1 *http)
{
    struct stream *guest = &http->session->guest;

    fiber_set_timeout(fiber_self(), LINGER_MS);
    if (!flush(http))
        return NEXT_RESET;
    session_end_output(http->session);

    do
        guest->unread.size = 0;
    while (stream_fill(guest));
    return NEXT_CLOSE;
}

/* The reason is one of net/http.h's sentences, which need no escaping in JSON. */
static enum next refuse(struct http1 *http, const char *reason)
{
    exchange_report_fault(&http->session->broker, reason);

    char *body = xasprintf("{\"error\":\"bad_request\",\"reason\":\"%s\"}\n", reason);
    buffer_printf(&http->out,
                  "HTTP/1.1 400 Bad Request\r\nContent-Type: application/json\r\n"
                  "Content-Length: %zu\r\nConnection: close\r\n\r\n%s",
                  strlen(body), body);
    free(body);

    return flush_and_linger(http);
}

static enum next refuse_http2(struct http1 *http)
{
    /* RFC 9113 §6.5 and §6.8: empty SETTINGS, then GOAWAY with HTTP_1_1_REQUIRED. */
    static const uint8_t settings[] = {0, 0, 0, 4, 0, 0, 0, 0, 0};
    static const uint8_t go_away[] = {0, 0, 8, 7, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x0d};

    exchange_report_fault(&http->session->broker,
                          "a `url` grant speaks HTTP/1.1; HTTP/2 and gRPC need `tcp`");
    buffer_append(&http->out, settings, sizeof settings);
    buffer_append(&http->out, go_away, sizeof go_away);
    return flush_and_linger(http);
}

/*
 * Takes the broker's next message. Output is held back only while another message is ready, so a
 * small response reaches the guest in one piece, and a stream is not delayed.
 */
static bool receive(struct http1 *http)
{
    struct exchange *broker = &http->session->broker;
    bool is_full = http->out.size >= EXCHANGE_PAYLOAD_MAX / 2;
    bool is_due = http->out.size && (is_full || !fd_is_ready(broker->fd, POLLIN));

    if (is_due && !flush(http))
        return false;
    return exchange_receive(broker);
}

/* Returns whether the body came whole. */
static bool relay_body(struct http1 *http, bool chunked)
{
    const struct exchange *broker = &http->session->broker;

    for (;;) {
        if (!receive(http))
            return false;
        if (broker->type != EXCHANGE_DATA)
            break;
        body_append(&http->out, broker->payload, chunked);
    }

    body_append(&http->out, (struct piece){0}, chunked);
    return true;
}

static enum next relay_response(struct http1 *http, const struct head *request)
{
    const struct piece *payload = &http->session->broker.payload;
    struct head response;

    if (!receive(http))
        return NEXT_RESET;
    if (!head_decode(&response, payload->data, payload->size))
        return NEXT_RESET;

    enum next next = NEXT_REQUEST;
    http->response = RESPONSE_BEGUN;
    if (strcmp(response.status, "101") == 0) {
        next = NEXT_TUNNEL;
        http->response = RESPONSE_UPGRADED;
    } else if (request->close) {
        next = NEXT_CLOSE;
        head_add(&response, "Connection", "close");
    }

    /* HTTP/1.0 has no chunks, and such a client's connection closes after the body. */
    response.chunked = response.length == HTTP_UNKNOWN_LENGTH && !request->old;
    buffer_printf(&http->out, "HTTP/1.1 %s %s\r\n", response.status, response.reason);
    head_write_fields(&response, &http->out);

    if (response.length != HTTP_NO_BODY && !relay_body(http, response.chunked))
        next = NEXT_RESET;
    if (!flush(http))
        return NEXT_RESET;
    return next;
}

static bool send_head(struct session *session, const struct head *request)
{
    CLEANUP(buffer_free) struct buffer typed = {0};

    head_encode(request, &typed);
    return exchange_send(&session->broker, EXCHANGE_REQUEST,
                         (struct piece){typed.data, typed.size});
}

/* Many clients read no answer until they have written the whole body. */
static void await_rest_of_body(const struct http1 *http)
{
    while (!http->body_sent && http->session->connection->sender) {
        if (!fiber_wait(-1, 0))
            return;
    }
}

static enum next forward(struct http1 *http, const struct head *request)
{
    struct session *session = http->session;
    struct fiber **sender = &session->connection->sender;

    if (!send_head(session, request))
        return NEXT_RESET;
    if (!request->old && head_lists(request, "Expect", "100-continue"))
        buffer_append_text(&http->out, "HTTP/1.1 100 Continue\r\n\r\n");

    http->body = body_begin(request);
    http->body_sent = request->length == HTTP_NO_BODY;
    http->response = RESPONSE_AWAITED;
    fiber_start(run_sender, http, sender);

    enum next next = relay_response(http, request);
    if (next != NEXT_RESET)
        await_rest_of_body(http);
    fiber_stop(sender);

    /* The sender cancels this fiber when the body is malformed, and the guest is then told why. */
    fiber_self()->cancelled = false;
    if (session->guest.cause == EBADMSG && http->response == RESPONSE_AWAITED)
        return refuse(http, session->guest.problem);

    /* Without the end of this body, the start of the next request cannot be found. */
    if (next != NEXT_RESET && !http->body_sent)
        return NEXT_CLOSE;
    return next;
}

/* Checks as much of the body as is here, so that a request known to be bad is never begun. */
static const char *check_body_ahead(const struct head *request, struct piece unread)
{
    struct body body = body_begin(request);
    struct piece data;

    do {
        const char *problem = body_decode(&body, &unread, &data);
        if (problem)
            return problem;
    } while (data.size);
    return NULL;
}

static enum next serve_request(struct http1 *http)
{
    struct stream *guest = &http->session->guest;
    CLEANUP(buffer_free) struct buffer text = {0};

    if (!stream_read_head(guest, &text)) {
        if (guest->cause == EBADMSG)
            return refuse(http, guest->problem);
        return NEXT_CLOSE;
    }
    if (strcmp(text.data, "PRI * HTTP/2.0\r\n\r\n") == 0)
        return refuse_http2(http);

    struct head request;
    const char *problem = head_parse_request(&request, text.data, text.size);
    if (!problem)
        problem = check_body_ahead(&request, guest->unread);
    if (problem)
        return refuse(http, problem);

    return forward(http, &request);
}

enum session_end http1_serve(struct session *session)
{
    struct http1 http = {.session = session};
    enum next next = NEXT_REQUEST;

    while (next == NEXT_REQUEST)
        next = serve_request(&http);
    buffer_free(&http.out);

    if (next == NEXT_TUNNEL)
        return tunnel_serve(session);
    return next == NEXT_CLOSE ? SESSION_CLOSE : SESSION_RESET;
}
