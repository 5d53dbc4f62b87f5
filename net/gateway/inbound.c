#include "net/gateway/inbound.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "net/gateway/transport.h"
#include "net/gateway/tunnel.h"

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

static enum session_end serve_session(struct session *session)
{
    const char scheme = SCHEME_TCP;

    if (!await_guest(session))
        return SESSION_RESET;
    if (!exchange_send(&session->broker, EXCHANGE_OPENED, (struct piece){&scheme, 1}))
        return SESSION_RESET;

    stream_open(&session->guest, transport_open(session->connection), -1);
    return tunnel_serve(session);
}

/* Frees the session. */
static void serve(void *argument)
{
    struct session *session = argument;
    session->connection->main = fiber_self();

    session_close(session, serve_session(session));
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
    fiber_start(serve, session, NULL);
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
