#include "net/broker/connection.h"

#include "base/alloc.h"

void connection_open(struct connection *connection, struct broker *broker, int client,
                     const struct endpoint *endpoint)
{
    struct route *route = broker_route_to(broker, endpoint);
    *connection = (struct connection){.broker = broker, .route = route, .client.fd = client};

    /* The scheme is the grant's, whatever the client may think. */
    connection->endpoint = *endpoint;
    connection->endpoint.scheme = route ? route->endpoint.scheme : SCHEME_TCP;
    connection->authority = authority_format(&connection->endpoint);

    if (route)
        connection->upstream.server =
            server_join(&route->servers, &route->dialler, &broker->http2, &connection->endpoint);

    LIST_INSERT_HEAD(&broker->connections, connection, peers);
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
    stream_open(&connection->upstream.stream, BIO_new_socket(accepted, BIO_CLOSE), accepted);

    LIST_INSERT_HEAD(&route->broker->connections, connection, peers);
}

void connection_close(struct connection *connection)
{
    LIST_REMOVE(connection, peers);
    if (!connection->is_inbound)
        connection->broker->connection_count--;

    upstream_free(&connection->upstream);
    if (connection->upstream.server)
        server_leave(connection->upstream.server);
    free(connection->authority);
}

bool connection_send_opened(const struct connection *connection)
{
    char scheme = (char)connection->endpoint.scheme;
    return exchange_send(&connection->client, EXCHANGE_OPENED, (struct piece){&scheme, 1});
}
