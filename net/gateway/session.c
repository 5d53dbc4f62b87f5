#include "net/gateway/session.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/alloc.h"
#include "net/launcher_protocol.h"

/* An HTTP client that has closed its side looks the same whether it still listens or has gone. */
#define HALF_CLOSED_PATIENCE_MS 30000

/* The link as a transport for OpenSSL. */

static int transport_result(BIO *transport, ssize_t result, int direction)
{
    const struct session *session = BIO_get_data(transport);
    BIO_clear_retry_flags(transport);
    if (result == LINK_AGAIN && !session->gateway->guest_ended)
        BIO_set_flags(transport, direction | BIO_FLAGS_SHOULD_RETRY);
    if (result == 0)
        BIO_set_flags(transport, BIO_FLAGS_IN_EOF);
    errno = ECONNRESET;
    return result < 0 ? -1 : (int)result;
}

static int transport_read(BIO *transport, char *bytes, int size)
{
    struct session *session = BIO_get_data(transport);
    ssize_t result = link_read(session->connection, bytes, (size_t)size);
    return transport_result(transport, result, BIO_FLAGS_READ);
}

static int transport_write(BIO *transport, const char *bytes, int size)
{
    struct session *session = BIO_get_data(transport);
    ssize_t result = link_write(session->connection, bytes, (size_t)size);
    return transport_result(transport, result, BIO_FLAGS_WRITE);
}

static long transport_control(BIO *transport, int command, long number, void *pointer)
{
    (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH ||
           (command == BIO_CTRL_EOF && BIO_test_flags(transport, BIO_FLAGS_IN_EOF));
}

static bool open_guest(struct session *session)
{
    BIO_METHOD **method = &session->gateway->transport;
    if (!*method && (*method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "link"))) {
        BIO_meth_set_read(*method, transport_read);
        BIO_meth_set_write(*method, transport_write);
        BIO_meth_set_ctrl(*method, transport_control);
    }
    BIO *transport = *method ? BIO_new(*method) : NULL;
    if (!transport)
        return false;
    BIO_set_data(transport, session);
    BIO_set_init(transport, 1);
    stream_open(&session->guest, transport, -1);
    link_accept(session->connection);
    return true;
}

/* Makes a channel with its OPEN already in it. */
static bool make_channel(int ends[2], const char *host, uint16_t port)
{
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends) != 0)
        return false;
    char text[HOST_MAX + sizeof " 65535"];
    int size = snprintf(text, sizeof text, "%.*s%c%u", HOST_MAX, host, 0, port);
    channel_send(ends[0], EXCHANGE_OPEN, text, (size_t)size + 1);
    return true;
}

void session_report_name(const char *name)
{
    int ends[2];
    if (!make_channel(ends, name, 0))
        return;
    channel_send_message(NET_FD_EXCHANGES,
                         &(struct message){EXCHANGE_OPEN, .fds = &ends[1], .fd_count = 1});
    close(ends[0]);
    close(ends[1]);
}

static bool open_broker(struct session *session)
{
    int ends[2];
    if (!make_channel(ends, session->endpoint.host, session->endpoint.port))
        return false;
    session->broker = ends[0];
    struct message offer = {EXCHANGE_OPEN, .fds = &ends[1], .fd_count = 1};
    bool offered = exchange_send_message(session->main, NET_FD_EXCHANGES, &offer);
    close(ends[1]);
    if (!offered || !exchange_receive(session->main, session->broker, &session->message))
        return false;
    session->endpoint.scheme = *(const uint8_t *)session->message.data;
    return session->message.type == EXCHANGE_OPENED;
}

void session_report(void *context, const char *reason)
{
    struct session *session = context;
    if (!session->reported)
        channel_send(session->broker, EXCHANGE_FAULT, reason, strlen(reason) + 1);
    session->reported = true;
}

static bool send_body(struct session *session)
{
    struct fiber *self = session->sender;
    for (struct piece data; stream_read_body(&session->guest, self, &session->body, &data);) {
        uint32_t type = data.size ? EXCHANGE_DATA : EXCHANGE_END;
        /* If the broker has closed, the main fiber has yet to read what it said before. */
        if (!exchange_send(self, session->broker, type, data.data, data.size))
            return false;
        if (!data.size)
            return session->body_sent = true;
        fiber_yield(self);
    }
    if (!self->cancelled)
        fiber_cancel(session->main);
    return false;
}

void session_send(struct fiber *self, void *argument)
{
    struct session *session = argument;
    if (!session->body_sent && !send_body(session))
        return;
    fiber_wake(session->main);
    while (!link_guest_reset(session->connection) && !session->gateway->guest_ended) {
        if (!session->tunnel && link_guest_closed(session->connection)) {
            if (!session->gone_sent)
                session->gone_sent = exchange_send(self, session->broker, EXCHANGE_GONE, NULL, 0);
            fiber_set_timeout(self, HALF_CLOSED_PATIENCE_MS);
        }
        if (!fiber_wait(self, -1, 0))
            return;
        if (self->deadline && self->deadline <= loop_now())
            break;
    }
    fiber_cancel(session->main);
}

bool session_tunnel(struct session *session)
{
    struct fiber *self = session->main;
    struct message *message = &session->message;
    session->body = (struct body){0};
    session->body_sent = false;
    session->tunnel = true;
    fiber_start(&session->gateway->fibers, session_send, session, &session->sender);
    bool ended = false;
    while (exchange_receive(self, session->broker, message)) {
        if (message->type == EXCHANGE_END) {
            ended = true;
            stream_end_tls(&session->guest, self);
            link_shutdown(session->connection);
        } else if (!stream_write(&session->guest, self, message->data, message->size)) {
            break;
        }
        fiber_yield(self);
    }
    fiber_stop(self, &session->sender);
    return ended;
}

static bool serve_https(struct session *session)
{
    struct handshake handshake = {session->endpoint.host, session_report, session};
    struct stream *guest = &session->guest;
    SSL *tls = authority_accept(&session->gateway->authority, &handshake);
    if (!stream_start_tls(guest, session->main, tls)) {
        char *reason = xasprintf("the task's TLS handshake failed: %s", guest->problem);
        /* A client that connects and says nothing has broken no rule. */
        if (!tls || BIO_number_read(guest->transport))
            session_report(session, reason);
        free(reason);
        return true;
    }
    bool in_order = session_serve_http(session);
    if (in_order && !link_guest_closed(session->connection))
        stream_end_tls(guest, session->main);
    return in_order;
}

static void serve(struct fiber *self, void *argument)
{
    struct session *session = argument;
    session->main = self;
    bool in_order = false;
    if (open_broker(session) && open_guest(session)) {
        enum scheme scheme = session->endpoint.scheme;
        in_order = scheme == SCHEME_TCP    ? session_tunnel(session)
                   : scheme == SCHEME_HTTP ? session_serve_http(session)
                                           : serve_https(session);
    }
    stream_close(&session->guest);
    link_close(session->connection, !in_order);
    if (session->broker >= 0)
        close(session->broker);
    free(session->message.data);
    free(session);
}

void *session_start(void *gateway, struct link_connection *connection, const char *host,
                    uint16_t port)
{
    struct session *session = xcalloc(1, sizeof *session);
    *session = (struct session){gateway, connection, .endpoint.port = port, .broker = -1};
    snprintf(session->endpoint.host, sizeof session->endpoint.host, "%s", host);
    session->message.data = xreallocarray(NULL, 1, EXCHANGE_PAYLOAD_MAX);
    fiber_start(&session->gateway->fibers, serve, session, NULL);
    return session;
}

void session_wake(void *owner)
{
    struct session *session = owner;
    fiber_wake(session->main);
    fiber_wake(session->sender);
}
