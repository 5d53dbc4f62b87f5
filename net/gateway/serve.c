#include "net/gateway/serve.h"

#include "base/alloc.h"
#include "net/gateway/http1.h"

static bool start_tls(struct session *session, struct handshake *handshake)
{
    struct gateway *gateway = session->connection->link->owner;

    SSL *tls = authority_accept(&gateway->authority, handshake);
    if (stream_start_tls(&session->guest, tls))
        return true;

    /* A client that connects and says nothing has broken no rule. */
    if (tls && BIO_number_read(session->guest.transport) == 0)
        return false;

    char *reason = xasprintf("the task's TLS handshake failed: %s", session->guest.problem);
    exchange_report_fault(&session->broker, reason);
    free(reason);
    return false;
}

static enum session_end serve_https(struct session *session)
{
    struct link_connection *connection = session->connection;
    struct handshake handshake = {.host = connection->host, .broker = &session->broker};

    if (!start_tls(session, &handshake))
        return SESSION_CLOSE;

    enum session_end end = http1_serve(session);

    /* Bytes for a guest that has closed its socket would only draw a reset. */
    if (end == SESSION_CLOSE && !connection->guest_finished && !connection->reset)
        stream_end_tls(&session->guest);
    return end;
}

static enum session_end serve_session(struct session *session)
{
    enum scheme scheme;
    if (!session_open_channel(session, &scheme))
        return SESSION_RESET;

    /* Only now does the guest's `connect` succeed. */
    tcp_accept(session->connection);
    session_open_stream(session);

    if (scheme == SCHEME_TCP)
        return tunnel_serve(session);
    if (scheme == SCHEME_HTTPS)
        return serve_https(session);
    return http1_serve(session);
}

void serve_connection(void *connection)
{
    struct session session = {.connection = connection, .broker.fd = -1};
    session.connection->main = fiber_self();

    session_close(&session, serve_session(&session));
}

/* The broker says nothing before it has our answer, so if its channel is ready, it has hung up. */
static bool await_guest(struct session *session)
{
    while (session->connection->calling && !session_is_broken(session)) {
        if (fd_is_ready(session->broker.fd, POLLIN))
            return false;
        fiber_park(session->broker.fd, POLLIN);
    }

    /* A guest that accepts, writes and resets at once has still accepted. */
    return !session->connection->calling;
}

static enum session_end carry_inbound(struct session *session)
{
    const char scheme = SCHEME_TCP;

    if (!await_guest(session))
        return SESSION_RESET;
    if (!exchange_send(&session->broker, EXCHANGE_OPENED, (struct piece){&scheme, 1}))
        return SESSION_RESET;

    session_open_stream(session);
    return tunnel_serve(session);
}

/* Frees the session. */
static void serve_inbound(void *argument)
{
    struct session *session = argument;
    session->connection->main = fiber_self();

    session_close(session, carry_inbound(session));
    free(session);
}

/* To close the channel without an answer refuses the client. */
static void take_offer(struct link *link, uint16_t port, int channel)
{
    struct link_connection *connection = tcp_call(link, port);
    if (!connection) {
        close_fd(&channel);
        return;
    }

    /* Not zeroed: most of it is room for a message, which is touched only as far as it is used. */
    struct session *session = xreallocarray(NULL, 1, sizeof *session);
    session->connection = connection;
    session->guest = (struct stream){0};
    session->broker.fd = channel;
    fiber_start(serve_inbound, session, NULL);
}

void inbound_accept(void *link)
{
    for (;;) {
        uint16_t port;
        int channel = -1;
        struct message offer = {.data = &port, .size = sizeof port, .fds = &channel, .fd_count = 1};

        if (!channel_receive(NET_FD_EXCHANGES, &offer)) {
            if (errno == EPIPE)
                return;
            fiber_park(NET_FD_EXCHANGES, POLLIN);
        } else if (offer.type == EXCHANGE_INBOUND && offer.size == sizeof port && channel >= 0) {
            take_offer(link, port, channel);
        } else {
            close_fd(&channel);
        }
    }
}
