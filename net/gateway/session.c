#include "net/gateway/session.h"

#include "base/io.h"

#include <sys/socket.h>

#include "base/alloc.h"
#include "net/launcher_protocol.h"

/* With room for more messages the processes take turns less often. Only a few get it. */
#define ROOMY_CHANNEL_SIZE (512 * KIB)
#define ROOMY_CHANNELS_MAX 16

/* Only for speed: the host may allow less. */
static void make_roomy(int channel)
{
    const int size = ROOMY_CHANNEL_SIZE;

    setsockopt(channel, SOL_SOCKET, SO_SNDBUF, &size, sizeof size);
}

bool session_open_channel(const struct session *session, struct exchange *broker,
                          enum scheme *scheme)
{
    const struct link_connection *connection = session->connection;
    size_t channels = connection->link->connection_count + session->http2->channels;

    int ends[2];
    broker->fd = -1;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends) != 0)
        return false;
    if (channels <= ROOMY_CHANNELS_MAX) {
        make_roomy(ends[0]);
        make_roomy(ends[1]);
    }
    broker->fd = ends[0];

    /* If the offer fails, this close hangs the channel up, and no answer comes. */
    CLEANUP(free_text) char *endpoint = xasprintf("%s:%u", connection->host, connection->port);
    struct message offer = {EXCHANGE_OPEN, endpoint, strlen(endpoint), &ends[1], 1};
    exchange_send_message(NET_FD_EXCHANGES, &offer);
    close_fd(&ends[1]);

    if (!exchange_receive(broker) || broker->type != EXCHANGE_OPENED)
        return false;
    *scheme = (enum scheme)broker->room[0];
    return true;
}

void session_close(struct session *session, enum session_end end)
{
    stream_close(&session->guest);
    tcp_close(session->connection, end == SESSION_RESET);
    close_fd(&session->broker.fd);
}

void session_end_output(struct session *session)
{
    stream_end_tls(&session->guest);
    tcp_shutdown(session->connection);
}

bool session_is_broken(const struct session *session)
{
    return session->connection->reset || session->connection->link->ended;
}

void session_give_up(struct session *session)
{
    /* If the sender was cancelled, it is the main fiber that did it, and that one goes on. */
    if (!fiber_self()->cancelled)
        fiber_cancel(session->connection->main);
}
