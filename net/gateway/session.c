/*
 * TLS, HTTP and tunnels toward the guest. Requests are taken one at a time, so pipelined ones wait
 * their turn in the stream. Nothing here decides anything: the broker judges each for itself.
 */
#include "net/gateway/session.h"

#include <sys/socket.h>

#include "base/alloc.h"
#include "net/launcher_protocol.h"

/* An HTTP client that has closed its side looks the same whether it still listens or has gone. */
#define HALF_CLOSED_PATIENCE_MS 30000
#define LINGER_MS               5000

/* With room for more messages the processes take turns less often. Only a few get it. */
#define ROOMY_CHANNEL_SIZE (512 * KIB)
#define ROOMY_CHANNELS_MAX 16

struct session {
    struct link_connection *connection;
    struct stream guest;
    struct handshake handshake;
    struct exchange broker;
    struct buffer out; /* on its way to the guest */
    struct body body;  /* what the sender is to send */
    bool body_sent, answered, tunnel, gone_sent;
};

enum next {
    NEXT_REQUEST,
    NEXT_CLOSE,
    NEXT_RESET
};

/* The sender. It sends session->body unless that has been sent, then watches the guest. */
static void send_and_watch(void *argument)
{
    struct session *session = argument;
    struct link_connection *connection = session->connection;
    struct fiber *self = fiber_self();
    for (struct piece data; !session->body_sent; session->body_sent = !data.size) {
        if (!stream_read_body(&session->guest, &session->body, &data)) {
            fiber_cancel(self->cancelled ? NULL : connection->main);
            return;
        }
        /* If the broker has closed, the main fiber has yet to read what it said before. */
        if (!exchange_send(&session->broker, data.size ? EXCHANGE_DATA : EXCHANGE_END, data))
            return;
    }
    fiber_wake(connection->main);
    while (!connection->reset && !connection->link->ended) {
        if (!session->tunnel && connection->guest_finished) {
            if (!session->gone_sent)
                session->gone_sent =
                    exchange_send(&session->broker, EXCHANGE_GONE, (struct piece){0});
            fiber_set_timeout(self, HALF_CLOSED_PATIENCE_MS);
        }
        if (!fiber_wait(-1, 0))
            return;
        if (self->deadline && self->deadline <= loop_now())
            break;
    }
    fiber_cancel(connection->main);
}

static void end_output(struct session *session)
{
    stream_end_tls(&session->guest);
    link_shutdown(session->connection);
}

static enum next serve_tunnel(struct session *session)
{
    session->body = (struct body){0};
    session->body_sent = false;
    fiber_start(send_and_watch, session, &session->connection->sender);
    while (exchange_receive(&session->broker) &&
           stream_write(&session->guest, session->broker.payload, 0))
        if (session->broker.type == EXCHANGE_END)
            end_output(session);
    fiber_stop(&session->connection->sender);
    return session->connection->shut ? NEXT_CLOSE : NEXT_RESET;
}

static bool flush(struct session *session)
{
    struct piece out = {session->out.data, session->out.size};
    session->out.size = 0;
    return stream_write(&session->guest, out, 0);
}

/* Closing with bytes unread would reset the connection, and the client might miss the answer. */
static enum next flush_and_linger(struct session *session)
{
    fiber_set_timeout(fiber_self(), LINGER_MS);
    if (!flush(session))
        return NEXT_RESET;
    end_output(session);
    do
        session->guest.unread.size = 0;
    while (stream_fill(&session->guest));
    return NEXT_CLOSE;
}

static enum next refuse(struct session *session, const char *reason)
{
    exchange_report_fault(&session->broker, reason);
    CLEANUP(free_text)
    char *body = xasprintf("{\"error\":\"bad_request\",\"reason\":\"%s\"}\n", reason);
    buffer_printf(&session->out,
                  "HTTP/1.1 400 Bad Request\r\nContent-Type: application/json\r\n"
                  "Content-Length: %zu\r\nConnection: close\r\n\r\n%s",
                  strlen(body), body);
    return flush_and_linger(session);
}

static enum next refuse_http2(struct session *session)
{
    /* RFC 9113: empty SETTINGS, then GOAWAY with HTTP_1_1_REQUIRED. */
    static const uint8_t frames[] = {0, 0, 0, 4, 0, 0, 0, 0, 0, 0, 0, 8, 7,
                                     0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x0d};
    exchange_report_fault(&session->broker,
                          "a `url` grant speaks HTTP/1.1; HTTP/2 and gRPC need `tcp`");
    buffer_append(&session->out, frames, sizeof frames);
    return flush_and_linger(session);
}

/* Gathers what the broker has ready, so that a small response reaches the guest in one piece. */
static bool receive(struct session *session)
{
    bool full = session->out.size >= EXCHANGE_PAYLOAD_MAX / 2;
    bool due = session->out.size && (full || !fd_is_ready(session->broker.fd, POLLIN));
    return (!due || flush(session)) && exchange_receive(&session->broker);
}

static enum next relay_response(struct session *session, const struct head *request)
{
    const struct piece *payload = &session->broker.payload;
    struct head response;
    if (!receive(session) || !head_decode(&response, payload->data, payload->size))
        return NEXT_RESET;
    session->answered = true;
    session->tunnel = strcmp(response.status, "101") == 0;
    response.chunked = response.length == HTTP_UNKNOWN_LENGTH && !request->old;
    if (request->close && !session->tunnel)
        head_add(&response, "Connection", "close");
    buffer_printf(&session->out, "HTTP/1.1 %s %s\r\n", response.status, response.reason);
    head_write_fields(&response, &session->out);

    bool whole = response.length == HTTP_NO_BODY;
    for (; !whole && receive(session); whole = session->broker.type != EXCHANGE_DATA)
        body_append(&session->out, *payload, response.chunked);
    if (!flush(session) || !whole)
        return NEXT_RESET;
    return request->close && !session->tunnel ? NEXT_CLOSE : NEXT_REQUEST;
}

static enum next forward(struct session *session, const struct head *request)
{
    struct fiber **sender = &session->connection->sender;
    CLEANUP(buffer_free) struct buffer typed = {0};
    head_encode(request, &typed);
    if (!exchange_send(&session->broker, EXCHANGE_REQUEST, (struct piece){typed.data, typed.size}))
        return NEXT_RESET;
    if (!request->old && head_lists(request, "Expect", "100-continue"))
        buffer_append_text(&session->out, "HTTP/1.1 100 Continue\r\n\r\n");

    session->body_sent = request->length == HTTP_NO_BODY;
    session->answered = false;
    fiber_start(send_and_watch, session, sender);
    enum next next = relay_response(session, request);
    /* Many clients read no answer until they have written the whole body. */
    while (next != NEXT_RESET && !session->body_sent && *sender && fiber_wait(-1, 0))
        continue;
    fiber_stop(sender);
    fiber_self()->cancelled = false;
    if (session->guest.cause == EBADMSG && !session->answered)
        return refuse(session, session->guest.problem);
    return next == NEXT_REQUEST && !session->body_sent ? NEXT_CLOSE : next;
}

static enum next serve_request(struct session *session)
{
    struct stream *guest = &session->guest;
    CLEANUP(buffer_free) struct buffer text = {0};
    struct head request;
    if (!stream_read_head(guest, &text))
        return guest->cause == EBADMSG ? refuse(session, guest->problem) : NEXT_CLOSE;
    if (strcmp(text.data, "PRI * HTTP/2.0\r\n\r\n") == 0)
        return refuse_http2(session);
    const char *problem = head_parse_request(&request, text.data, text.size);
    /* As much of the body as is here is checked, so that a request known to be bad is not begun. */
    struct body ahead = session->body = body_begin(&request);
    for (struct piece input = guest->unread, data = {.size = 1}; data.size && !problem;)
        problem = body_decode(&ahead, &input, &data);
    return problem ? refuse(session, problem) : forward(session, &request);
}

static bool start_tls(struct session *session)
{
    struct gateway *gateway = (struct gateway *)session->connection->link;
    session->handshake = (struct handshake){session->connection->host, &session->broker};
    SSL *tls = authority_accept(&gateway->authority, &session->handshake);
    if (stream_start_tls(&session->guest, tls))
        return true;
    CLEANUP(free_text)
    char *reason = xasprintf("the task's TLS handshake failed: %s", session->guest.problem);
    /* A client that connects and says nothing has broken no rule. */
    if (!tls || BIO_number_read(session->guest.transport))
        exchange_report_fault(&session->broker, reason);
    return false;
}

static enum next serve_guest(struct session *session, enum scheme scheme)
{
    struct link_connection *connection = session->connection;
    stream_open(&session->guest, link_accept(connection), -1);
    session->tunnel = scheme == SCHEME_TCP;
    if (scheme == SCHEME_HTTPS && !start_tls(session))
        return NEXT_CLOSE;
    enum next next = NEXT_REQUEST;
    while (next == NEXT_REQUEST)
        next = session->tunnel ? serve_tunnel(session) : serve_request(session);
    if (next == NEXT_CLOSE && !connection->guest_finished && !connection->reset)
        stream_end_tls(&session->guest);
    return next;
}

static bool open_broker(struct session *session)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends) != 0)
        return false;
    session->broker.fd = ends[0];
    for (int i = 0; i < 2 && session->connection->link->connection_count <= ROOMY_CHANNELS_MAX; i++)
        setsockopt(ends[i], SOL_SOCKET, SO_SNDBUF, &(int){ROOMY_CHANNEL_SIZE}, sizeof(int));
    CLEANUP(free_text)
    char *text = xasprintf("%s:%u", session->connection->host, session->connection->port);
    struct message offer = {EXCHANGE_OPEN, text, strlen(text), &ends[1], 1};
    exchange_send_message(NET_FD_EXCHANGES, &offer);
    close_fd(&ends[1]); /* so if the offer failed, the channel is closed */
    return exchange_receive(&session->broker) && session->broker.type == EXCHANGE_OPENED;
}

void session_serve(void *connection)
{
    struct session session = {connection, .broker.fd = -1};
    session.connection->main = fiber_self();
    bool in_order = open_broker(&session) &&
                    serve_guest(&session, (enum scheme)session.broker.room[0]) == NEXT_CLOSE;
    stream_close(&session.guest);
    link_close(connection, !in_order);
    close_fd(&session.broker.fd);
    buffer_free(&session.out);
}
