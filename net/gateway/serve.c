#include "net/gateway/serve.h"

#include <sys/socket.h>

#include "base/alloc.h"
#include "net/gateway/http1.h"
#include "net/gateway/transport.h"
#include "net/gateway/tunnel.h"

/* With room for more messages the processes take turns less often. Only a few get it. */
#define ROOMY_CHANNEL_SIZE (512 * KIB)
#define ROOMY_CHANNELS_MAX 16

/* Only for speed: the host may allow less. */
static void make_roomy(int channel)
{
    const int size = ROOMY_CHANNEL_SIZE;

    setsockopt(channel, SOL_SOCKET, SO_SNDBUF, &size, sizeof size);
}

/* Returns whether the broker has opened the endpoint, and if so sets what is spoken there. */
static bool ask_broker(struct session *session, enum scheme *scheme)
{
    const struct link_connection *connection = session->connection;

    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends) != 0)
        return false;
    if (connection->link->connection_count <= ROOMY_CHANNELS_MAX) {
        make_roomy(ends[0]);
        make_roomy(ends[1]);
    }
    session->broker.fd = ends[0];

    /* If the offer fails, this close hangs the channel up, and no answer comes. */
    CLEANUP(free_text) char *endpoint = xasprintf("%s:%u", connection->host, connection->port);
    struct message offer = {EXCHANGE_OPEN, endpoint, strlen(endpoint), &ends[1], 1};
    exchange_send_message(NET_FD_EXCHANGES, &offer);
    close_fd(&ends[1]);

    if (!exchange_receive(&session->broker) || session->broker.type != EXCHANGE_OPENED)
        return false;
    *scheme = (enum scheme)session->broker.room[0];
    return true;
}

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
    if (!ask_broker(session, &scheme))
        return SESSION_RESET;

    /* Only now does the guest's `connect` succeed. */
    tcp_accept(session->connection);
    stream_open(&session->guest, transport_open(session->connection), -1);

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

    enum session_end end = serve_session(&session);

    stream_close(&session.guest);
    tcp_close(session.connection, end == SESSION_RESET);
    close_fd(&session.broker.fd);
}
