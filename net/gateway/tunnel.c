#include "net/gateway/tunnel.h"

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
