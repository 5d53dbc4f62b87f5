/*
 * What a grant's connections to one server share: which version of HTTP it speaks, and the HTTP/2
 * connections to it. Those last while some connection of the task's leads there.
 */
#pragma once

#include "net/broker/upstream/dial.h"
#include "net/broker/waiters.h"
#include "net/http2/session.h"

enum protocol {
    PROTOCOL_UNKNOWN,
    PROTOCOL_HTTP1,
    PROTOCOL_HTTP2,
};

/* An HTTP/2 connection. It has a fiber of its own, which frees it once it has ended. */
struct multiplex {
    LIST_ENTRY(multiplex) peers;
    struct server *server; /* NULL unless it is in that server's list */
    struct stream transport;
    struct http2_session session;
    struct fiber *writer;
    bool pinned; /* it is not to be freed yet */
};

LIST_HEAD(servers, server);

struct server {
    LIST_ENTRY(server) peers;
    const struct servers *list;
    struct dialler *dialler;
    struct http2_usage *usage;
    struct endpoint endpoint;
    size_t users;

    enum protocol protocol;
    LIST_HEAD(, multiplex) shared;

    /* While one request dials, others wait to see whether they can share its connection. */
    size_t dials;
    struct waiters waiters;
};

/* Finds the endpoint's server in the list, or adds it. */
struct server *server_join(struct servers *servers, struct dialler *dialler,
                           struct http2_usage *usage, const struct endpoint *endpoint);
void server_leave(struct server *server);

/* Returns a shared connection with room for a request, or NULL. */
struct multiplex *server_find_shared(const struct server *server);
/* The same, but first waits for the end of any dial that might bring one. */
struct multiplex *server_await_shared(struct server *server);
/* Each dial for a connection that could be shared lies between these two. */
void server_begin_dial(struct server *server);
void server_end_dial(struct server *server);
void server_share(struct server *server, struct multiplex *multiplex);

/* Breaks every shared connection. No further byte is sent on any. */
void server_cut(struct server *server);

/* Takes an open stream, and speaks HTTP/2 on it. The result is pinned. */
struct multiplex *multiplex_start(struct stream *transport, struct http2_usage *usage);
/* Waits for the server's SETTINGS. False if something else came, or nothing in time. */
bool multiplex_await_greeting(struct multiplex *multiplex);
/* Afterwards the caller's pointer is good only until its fiber next waits, or has a stream there.
 */
void multiplex_unpin(struct multiplex *multiplex);
/* Breaks it. No further byte is sent. */
void multiplex_cut(struct multiplex *multiplex);
