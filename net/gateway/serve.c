#include "net/gateway/serve.h"

#include "base/alloc.h"
#include "net/gateway/http1.h"
#include "net/gateway/transport.h"
#include "net/gateway/tunnel.h"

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
    if (!session_open_channel(session, &session->broker, &scheme))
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
    struct gateway *gateway = session.connection->link->owner;
    session.http2 = &gateway->http2;
    session.connection->main = fiber_self();

    session_close(&session, serve_session(&session));
}
