#include "net/broker/upstream/server.h"

#include "base/alloc.h"

struct server *server_join(struct servers *servers, struct dialler *dialler,
                           struct http2_usage *usage, const struct endpoint *endpoint)
{
    struct server *server = LIST_FIRST(servers);
    while (server && !endpoint_covers(&server->endpoint, endpoint))
        server = LIST_NEXT(server, peers);

    if (!server) {
        server = xcalloc(1, sizeof *server);
        *server = (struct server){
            .list = servers, .dialler = dialler, .usage = usage, .endpoint = *endpoint};
        LIST_INSERT_HEAD(servers, server, peers);
    }
    server->users++;
    return server;
}

static void unshare_multiplex(struct multiplex *multiplex)
{
    if (multiplex->server)
        LIST_REMOVE(multiplex, peers);
    multiplex->server = NULL;
}

void server_leave(struct server *server)
{
    server->users--;
    if (server->users)
        return;

    while (!LIST_EMPTY(&server->shared)) {
        struct multiplex *multiplex = LIST_FIRST(&server->shared);
        unshare_multiplex(multiplex);
        http2_close(&multiplex->session);
    }

    /* That a server speaks HTTP/2 in the clear can cost a request to find out, so one is kept. */
    bool only = LIST_FIRST(server->list) == server && !LIST_NEXT(server, peers);
    if (only && server->protocol == PROTOCOL_HTTP2)
        return;

    LIST_REMOVE(server, peers);
    free(server);
}

struct multiplex *server_find_shared(const struct server *server)
{
    for (struct multiplex *each = LIST_FIRST(&server->shared); each; each = LIST_NEXT(each, peers))
        if (http2_has_room(&each->session))
            return each;
    return NULL;
}

struct multiplex *server_await_shared(struct server *server)
{
    struct multiplex *found = server_find_shared(server);
    while (!found && server->dials && server->protocol != PROTOCOL_HTTP1) {
        if (!waiters_wait(&server->waiters))
            break;
        found = server_find_shared(server);
    }
    return found;
}

void server_begin_dial(struct server *server)
{
    server->dials++;
}

void server_end_dial(struct server *server)
{
    server->dials--;
    waiters_wake(&server->waiters);
}

void server_share(struct server *server, struct multiplex *multiplex)
{
    multiplex->server = server;
    LIST_INSERT_HEAD(&server->shared, multiplex, peers);
}

void server_cut(struct server *server)
{
    for (struct multiplex *each = LIST_FIRST(&server->shared); each; each = LIST_NEXT(each, peers))
        multiplex_cut(each);
}

static void run_multiplex(void *argument)
{
    struct multiplex *multiplex = argument;
    http2_run(&multiplex->session);

    unshare_multiplex(multiplex);
    while (multiplex->pinned)
        fiber_park(-1, 0);

    nghttp2_session_del(multiplex->session.library);
    stream_close(&multiplex->transport);
    free(multiplex);
}

struct multiplex *multiplex_start(struct stream *transport, struct http2_usage *usage)
{
    struct multiplex *multiplex = xcalloc(1, sizeof *multiplex);
    multiplex->pinned = true;
    multiplex->transport = *transport;
    *transport = (struct stream){0};

    multiplex->session = (struct http2_session){
        .transport = &multiplex->transport,
        .usage = usage,
        .writer = &multiplex->writer,
    };
    http2_open(&multiplex->session);
    fiber_start(run_multiplex, multiplex, NULL);
    return multiplex;
}

bool multiplex_await_greeting(struct multiplex *multiplex)
{
    struct http2_session *session = &multiplex->session;

    session->watcher = fiber_self();
    while (session->state == HTTP2_STARTING)
        if (!fiber_wait(-1, 0))
            break;
    session->watcher = NULL;

    return session->state == HTTP2_OPEN;
}

void multiplex_unpin(struct multiplex *multiplex)
{
    multiplex->pinned = false;
    if (multiplex->session.state == HTTP2_ENDED)
        fiber_wake(multiplex->session.reader);
}

void multiplex_cut(struct multiplex *multiplex)
{
    stream_doom(&multiplex->transport);
    http2_abort(&multiplex->session);
}
