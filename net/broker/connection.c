#include "net/broker/connection.h"

#include "base/alloc.h"

#define DRAIN_MS 1000

void connection_call_off(struct request *request)
{
    if (request_writes(request) && request->stage < STAGE_SENT)
        failure_set(&request->failure, FAILURE_DENIED, NULL,
                    "the client went away before the write was sent");
    else if (request->stage != STAGE_TUNNEL)
        failure_set(&request->failure, FAILURE_UPSTREAM, NULL, "the client went away");

    fiber_cancel(request->main);
}

static void client_hung_up(void *context)
{
    struct connection *connection = context;
    struct request *request = connection->request;

    connection->hangup.events = 0;
    connection->presence = CLIENT_GONE;
    if (!request)
        return;

    /* What the guest wrote into a tunnel still goes out, and a write's outcome is still logged. */
    if (request->stage == STAGE_TUNNEL && request->sender)
        fiber_set_timeout(request->sender, DRAIN_MS);
    else if (request_is_active(request) && !request_is_committed(request))
        connection_call_off(request);
    fiber_wake(request->sender);
}

static void enlist(struct connection *connection)
{
    LIST_INSERT_HEAD(&connection->broker->connections, connection, peers);
    loop_watch(fiber_loop(), &connection->hangup, connection->client.fd, POLLHUP, client_hung_up,
               connection);
}

void connection_open(struct connection *connection, struct broker *broker, int client,
                     const struct endpoint *endpoint)
{
    struct route *route = broker_route_to(broker, endpoint);
    *connection = (struct connection){.broker = broker, .route = route, .client.fd = client};

    /* The scheme is the grant's, whatever the client may think. */
    connection->endpoint = *endpoint;
    connection->endpoint.scheme = route ? route->grant->server.scheme : SCHEME_TCP;
    connection->authority = authority_format(&connection->endpoint);

    enlist(connection);
    broker->connection_count++;
}

void connection_open_inbound(struct connection *connection, struct route *route, int client,
                             int accepted)
{
    *connection = (struct connection){
        .broker = route->broker,
        .route = route,
        .is_inbound = true,
        .authority = xstrdup(route->grant->name),
        .client.fd = client,
    };
    stream_open(&connection->server, BIO_new_socket(accepted, BIO_CLOSE), accepted);

    enlist(connection);
}

void connection_close(struct connection *connection)
{
    LIST_REMOVE(connection, peers);
    loop_remove(fiber_loop(), &connection->hangup);
    if (!connection->is_inbound)
        connection->broker->connection_count--;

    stream_close(&connection->server);
    free(connection->authority);
}

bool connection_send_opened(const struct connection *connection)
{
    char scheme = (char)connection->endpoint.scheme;
    return exchange_send(&connection->client, EXCHANGE_OPENED, (struct piece){&scheme, 1});
}
