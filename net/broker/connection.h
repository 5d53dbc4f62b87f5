/*
 * One channel from the broker's client (net/exchange.h), opened to one endpoint. It carries a
 * tunnel, or one request after another. What outlives a request is here.
 */
#pragma once

#include "net/broker/broker.h"
#include "net/broker/upstream/upstream.h"

enum presence {
    CLIENT_PRESENT,
    CLIENT_FINISHED, /* the guest has closed its side, and may or may not still listen */
    CLIENT_GONE,
};

struct connection {
    LIST_ENTRY(connection) peers;
    struct broker *broker;
    struct route *route; /* NULL if no grant covers the endpoint */
    bool is_inbound; /* then it has no endpoint, and `upstream` is the socket that was accepted */
    struct endpoint endpoint;
    char *authority; /* the host, and the port unless it is the scheme's own */

    struct request *request; /* NULL between requests */
    struct upstream upstream;

    enum presence presence;
    bool speaks_http2; /* the guest does */
    struct exchange client;
};

/* `client` is the channel, which stays the caller's, or -1 if the endpoint is only to be logged. */
void connection_open(struct connection *connection, struct broker *broker, int client,
                     const struct endpoint *endpoint);
/* For a `listen` grant. It takes `accepted`. */
void connection_open_inbound(struct connection *connection, struct route *route, int client,
                             int accepted);
void connection_close(struct connection *connection);

/* Tells the client that it may go on, and which scheme the endpoint has. */
bool connection_send_opened(const struct connection *connection);

/* NOLINTBEGIN(bugprone-macro-parentheses): `each` is the name that it declares */
#define connections_for_each(each, broker)                                                         \
    for (struct connection *each = LIST_FIRST(&(broker)->connections); each;                       \
         each = LIST_NEXT(each, peers))
/* NOLINTEND(bugprone-macro-parentheses) */
