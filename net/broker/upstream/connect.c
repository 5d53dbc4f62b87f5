/*
 * The part of upstream.h that finds a request its connection.
 *
 * Which version is spoken? Under TLS both are offered, and the server picks. In the clear there is
 * no way to ask, so the guest's own version is tried first. HTTP/2 is tried with the preface alone,
 * and no request is sent until the server has answered that. A server that speaks nothing but
 * HTTP/2 shows it by answering an HTTP/1.1 request with a frame.
 */
#include "net/broker/upstream/upstream.h"

/* Whatever a server says between requests, its closing included, makes the connection unfit. */
static bool is_fit(const struct stream *stream)
{
    if (!stream->transport || stream->unread.size)
        return false;
    return !(stream->tls && SSL_has_pending(stream->tls)) && !fd_is_ready(stream->fd, POLLIN);
}

static bool http2_is_likely(const struct server *server, struct needs needs)
{
    if (server->protocol == PROTOCOL_UNKNOWN)
        return needs.expects_http2;
    return server->protocol == PROTOCOL_HTTP2;
}

static void use_new_multiplex(struct upstream *upstream, struct multiplex *multiplex, bool alone)
{
    upstream->server->protocol = PROTOCOL_HTTP2;
    upstream->multiplex = multiplex;
    upstream->own_multiplex = alone;
    if (alone)
        return;

    server_share(upstream->server, multiplex);
    multiplex_unpin(multiplex);
}

static bool dial_with_tls(struct upstream *upstream, struct needs needs, struct failure *failure)
{
    struct server *server = upstream->server;
    bool offer_http2 = !needs.http1 && server->protocol != PROTOCOL_HTTP1;
    if (!dial(server->dialler, &server->endpoint, offer_http2, &upstream->stream, failure))
        return false;

    if (tls_chose_http2(&upstream->stream))
        use_new_multiplex(upstream, multiplex_start(&upstream->stream, server->usage), needs.alone);
    else if (offer_http2)
        server->protocol = PROTOCOL_HTTP1;
    return true;
}

static bool dial_in_the_clear(struct upstream *upstream, struct needs needs,
                              struct failure *failure)
{
    struct server *server = upstream->server;
    if (!dial(server->dialler, &server->endpoint, false, &upstream->stream, failure))
        return false;

    if (needs.http1 || !http2_is_likely(server, needs))
        return true;

    struct multiplex *multiplex = multiplex_start(&upstream->stream, server->usage);
    uint64_t deadline = fiber_hurry(CONNECT_MS / 2);
    bool greeted = multiplex_await_greeting(multiplex);
    fiber_self()->deadline = deadline;
    if (greeted) {
        use_new_multiplex(upstream, multiplex, needs.alone);
        return true;
    }

    multiplex_cut(multiplex);
    multiplex_unpin(multiplex);
    if (!fiber_self()->cancelled)
        server->protocol = PROTOCOL_HTTP1;
    return dial(server->dialler, &server->endpoint, false, &upstream->stream, failure);
}

static bool dial_anew(struct upstream *upstream, struct needs needs, struct failure *failure)
{
    if (upstream->server->endpoint.scheme == SCHEME_HTTPS)
        return dial_with_tls(upstream, needs, failure);
    return dial_in_the_clear(upstream, needs, failure);
}

static bool share_or_dial(struct upstream *upstream, struct needs needs, struct failure *failure)
{
    struct server *server = upstream->server;
    if (http2_is_likely(server, needs))
        upstream->multiplex = server_await_shared(server);
    if (upstream->multiplex) {
        upstream->reused = true;
        return true;
    }

    server_begin_dial(server);
    bool opened = dial_anew(upstream, needs, failure);
    server_end_dial(server);
    return opened;
}

static void limit_connecting_time(const struct upstream *upstream)
{
    fiber_set_timeout(fiber_self(), MIN(CONNECT_MS, upstream->server->dialler->timeout_ms));
}

bool upstream_connect(struct upstream *upstream, struct needs needs, struct failure *failure)
{
    upstream->reused = !needs.alone && is_fit(&upstream->stream);
    if (upstream->reused)
        return true;
    stream_close(&upstream->stream);

    limit_connecting_time(upstream);
    bool opened = needs.alone || needs.http1 ? dial_anew(upstream, needs, failure)
                                             : share_or_dial(upstream, needs, failure);
    fiber_self()->deadline = 0;
    return opened;
}

bool upstream_connect_tcp(struct upstream *upstream, struct failure *failure)
{
    struct server *server = upstream->server;

    limit_connecting_time(upstream);
    bool opened = dial(server->dialler, &server->endpoint, false, &upstream->stream, failure);
    fiber_self()->deadline = 0;
    return opened;
}
