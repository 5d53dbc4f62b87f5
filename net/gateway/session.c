#include "net/gateway/session.h"

#include <sys/socket.h>

#include "base/alloc.h"
#include "net/launcher_protocol.h"
#include "net/service.h"

/* With room for more messages the processes take turns less often. Only a few get it. */
#define ROOMY_CHANNEL_SIZE (512 * KIB)
#define ROOMY_CHANNELS_MAX 16

/* The result of a read or a write that will never move anything again. */
static int broken(void)
{
    errno = ECONNRESET;
    return -1;
}

static int transport_read(BIO *transport, char *bytes, int size)
{
    struct link_connection *connection = BIO_get_data(transport);
    BIO_clear_retry_flags(transport);

    size_t count = tcp_read(connection, bytes, (size_t)size);
    if (count || tcp_is_at_end(connection))
        return (int)count;
    if (connection->reset || connection->link->ended)
        return broken();

    BIO_set_retry_read(transport);
    return -1;
}

static int transport_write(BIO *transport, const char *bytes, int size)
{
    struct link_connection *connection = BIO_get_data(transport);
    BIO_clear_retry_flags(transport);

    size_t count = tcp_write(connection, (struct piece){bytes, (size_t)size});
    if (count)
        return (int)count;
    if (connection->reset || connection->shut || connection->link->ended)
        return broken();

    BIO_set_retry_write(transport);
    return -1;
}

static long transport_control(BIO *transport, int command, long number, void *pointer)
{
    (void)number;
    (void)pointer;

    if (command == BIO_CTRL_EOF)
        return tcp_is_at_end(BIO_get_data(transport));

    /* Nothing is ever waiting to be sent, so a flush has succeeded. Nothing else is supported. */
    return command == BIO_CTRL_FLUSH;
}

BIO_METHOD *transport_make_method(void)
{
    BIO_METHOD *method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "link");
    if (!method)
        service_fail("out of memory");

    BIO_meth_set_read(method, transport_read);
    BIO_meth_set_write(method, transport_write);
    BIO_meth_set_ctrl(method, transport_control);
    return method;
}

void session_open_stream(struct session *session)
{
    stream_open(&session->guest, BIO_new(session->connection->link->transport), -1);
    BIO_set_data(session->guest.transport, session->connection);
}

/* Only for speed: the host may allow less. */
static void make_roomy(int channel)
{
    const int size = ROOMY_CHANNEL_SIZE;

    setsockopt(channel, SOL_SOCKET, SO_SNDBUF, &size, sizeof size);
}

bool session_open_channel(struct session *session, enum scheme *scheme)
{
    const struct link_connection *connection = session->connection;
    struct exchange *broker = &session->broker;

    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends) != 0)
        return false;
    if (connection->link->connection_count <= ROOMY_CHANNELS_MAX) {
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

/* Returns whether the guest's side has ended in order, and the broker has been told. */
static bool send_to_end(struct session *session)
{
    struct stream *guest = &session->guest;

    do {
        struct piece data = piece_take(&guest->unread, guest->unread.size);

        /* If the broker has closed, the main fiber has yet to read what it said before. */
        if (data.size && !exchange_send(&session->broker, EXCHANGE_DATA, data))
            return false;
    } while (stream_fill(guest));

    if (!guest->ended) {
        session_give_up(session);
        return false;
    }
    return exchange_send(&session->broker, EXCHANGE_END, (struct piece){0});
}

static void run_sender(void *argument)
{
    struct session *session = argument;

    if (!send_to_end(session))
        return;

    /* The other direction may stay open for long, and the main fiber would not see a reset. */
    while (!session_is_broken(session)) {
        if (!fiber_wait(-1, 0))
            return;
    }
    fiber_cancel(session->connection->main);
}

enum session_end tunnel_serve(struct session *session)
{
    struct link_connection *connection = session->connection;

    fiber_start(run_sender, session, &connection->sender);

    while (exchange_receive(&session->broker)) {
        if (!stream_write(&session->guest, session->broker.payload, 0))
            break;
        if (session->broker.type == EXCHANGE_END)
            session_end_output(session);
    }

    fiber_stop(&connection->sender);
    return connection->shut ? SESSION_CLOSE : SESSION_RESET;
}
