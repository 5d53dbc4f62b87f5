/*
 * The broker: the one process that holds secrets and can connect. It trusts the launcher, and
 * neither the gateway nor any server.
 *
 * A request goes one way, and serve.c leads it through each step:
 *
 *   receive.c   takes it from the client, and puts it in the one form that is judged and sent
 *   judge.c     asks the grant's rules
 *   hold.c      keeps a write until it is approved
 *   send.c      adds the credential (credential/), and sends it to the server (upstream/)
 *   relay.c     passes the answer back, with the secret kept out of it (echo/)
 *
 * A connection that comes in under a `listen` grant is only admitted and carried: see inbound.c.
 *
 * Beneath those lie enforce.c, which applies budgets, bands and revocations, and the data: a
 * request (request.h), and in this file the connection that it came on.
 *
 * All runs in fibers on one thread. A fiber is never interrupted, so checking the allowance and
 * using it is one step. Whatever takes an allowance away calls enforce_allowance in that same
 * step, and the fibers that this cancels move no further byte.
 */
#pragma once

#include "net/broker/credential/credential.h"
#include "net/broker/launcher.h"
#include "net/broker/upstream/dial.h"
#include "policy/allowance.h"

/* A network grant, ready for use. */
struct route {
    struct broker *broker;
    const struct grant *grant; /* NULL in the place of any other grant */
    struct dialler dialler;
    struct keeper keeper;
};

enum presence {
    CLIENT_PRESENT,
    CLIENT_FINISHED, /* the guest has closed its side, and may or may not still listen */
    CLIENT_GONE,
};

/*
 * One channel from the broker's client (net/exchange.h), opened to one endpoint. It carries a
 * tunnel, or one request after another. What outlives a request is here.
 */
struct connection {
    LIST_ENTRY(connection) peers;
    struct broker *broker;
    struct route *route; /* NULL if no grant covers the endpoint */
    bool is_inbound;     /* then it has no endpoint, and `server` is the socket that was accepted */
    struct endpoint endpoint;
    char *authority; /* the host, and the port unless it is the scheme's own */

    struct request *request; /* NULL between requests */
    struct stream server;    /* it may stay open between requests, or carry a tunnel */

    enum presence presence;
    struct watch hangup;
    struct exchange client;
};

struct broker {
    struct table table;
    struct route *routes; /* in the order of the table's grants */
    struct allowance allowance;
    uint64_t started; /* on loop_now's clock */
    struct network network;
    struct identity identity;
    struct log log;

    LIST_HEAD(, connection) connections; /* the newest first */
    size_t connection_count;             /* of those that the guest has opened */
    size_t inbound_count;
    size_t held_bytes, held_writes;
    json_int_t last_request, last_write;
    bool said_full;
    bool planning; /* the launcher records writes in a plan */
};

/* Makes the routes, once `table` and `network` are filled in. */
void broker_open_routes(struct broker *broker);

/* Both are NULL if there is none. */
struct route *broker_route_named(const struct broker *broker, const char *name);
struct route *broker_route_to(const struct broker *broker, const struct endpoint *endpoint);

/* NOLINTBEGIN(bugprone-macro-parentheses): `each` is the name that it declares */
#define connections_for_each(each, broker)                                                         \
    for (struct connection *each = LIST_FIRST(&(broker)->connections); each;                       \
         each = LIST_NEXT(each, peers))
/* NOLINTEND(bugprone-macro-parentheses) */
