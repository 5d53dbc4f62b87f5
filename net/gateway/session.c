#include "net/gateway/session.h"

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
