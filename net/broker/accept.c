/* A connection's life: it is opened to a granted endpoint, and serves requests or one tunnel. */
#include <fcntl.h>

#include "base/text.h"
#include "net/broker/broker.h"

#define DRAIN_MS  1000
#define FAULT_MAX 256

static bool send_opened(const struct connection *connection)
{
    char scheme = (char)connection->endpoint.scheme;
    return exchange_send(&connection->client, EXCHANGE_OPENED, (struct piece){&scheme, 1});
}

static bool deny_unknown(struct request *request)
{
    const struct endpoint *endpoint = &request->connection->endpoint;
    CLEANUP(buffer_free) struct buffer advice = {0};
    buffer_append_text(&advice, "  grants:\n    NAME:\n");
    if (endpoint->port == 0 || endpoint->port == 80 || endpoint->port == 443)
        buffer_printf(&advice, "      url: http%s://%s\n      read: [\"GET /**\"]",
                      endpoint->port == 80 ? "" : "s", endpoint->host);
    else
        buffer_printf(&advice, "      tcp: %s:%u", endpoint->host, endpoint->port);
    deny(request, "no grant names this host%s", endpoint->port ? " and port" : "");
    return request_log_failure(request, advice.data);
}

static bool deny_fault(struct request *request)
{
    struct piece fault = piece_take(&request->client->payload, FAULT_MAX);
    CLEANUP(buffer_free) struct buffer reason = {0};
    text_escape(&reason, fault.data, strnlen(fault.data, fault.size));
    deny(request, "%s", reason.size ? reason.data : "a fault");
    request_log_failure(request, NULL);
    return false; /* nothing may follow */
}

static bool serve_tcp(struct request *request)
{
    if (request_admit(request, "connect", request_record(request, "allowed")) &&
        upstream_open(request) && send_opened(request->connection))
        forward_tunnel(request);
    return request->failure && request_log_failure(request, NULL);
}

/* Gives `serve` a new request, and returns its result. */
static bool with_request(struct connection *connection, bool (*serve)(struct request *))
{
    struct broker *broker = connection->broker;
    struct request request = {.connection = connection,
                              .broker = broker,
                              .route = connection->route,
                              .client = &connection->client,
                              .upstream = &connection->upstream,
                              .main = fiber_self(),
                              .id = ++broker->last_request};
    connection->request = &request;
    bool result = serve(&request);
    connection->request = NULL;
    broker->held_bytes -= request.body.size;
    buffer_free(&request.body);
    buffer_free(&request.form_window);
    buffer_free(&request.url);
    json_decref(request.verdict);
    return result;
}

static void serve_http(struct connection *connection)
{
    struct exchange *client = &connection->client;
    for (bool more = send_opened(connection); more && exchange_receive(client);) {
        /* DATA and END are the rest of a body whose request has been answered. */
        connection->guest_closed |= client->type == EXCHANGE_GONE;
        if (client->type == EXCHANGE_FAULT)
            more = with_request(connection, deny_fault);
        else if (client->type == EXCHANGE_REQUEST)
            more = with_request(connection, request_serve);
        fiber_self()->cancelled = connection->client_closed;
        fiber_self()->deadline = 0;
    }
}

static void client_hung_up(void *context)
{
    struct connection *connection = context;
    struct request *request = connection->request;
    connection->hangup.events = 0;
    connection->client_closed = true;
    if (!request)
        return;
    /* What the guest wrote into a tunnel still goes out, and a write's outcome is still logged. */
    if (request->tunnel && request->sender)
        fiber_set_timeout(request->sender, DRAIN_MS);
    else if (request->active && !request->committed)
        fiber_cancel(request->main);
    fiber_wake(request->sender);
}

static void serve(struct broker *broker, int client, struct endpoint endpoint)
{
    struct route *route = NULL;
    for (size_t i = 0; i < broker->table.grant_count; i++)
        if (broker->routes[i].grant && endpoint_covers(&broker->routes[i].endpoint, &endpoint))
            route = &broker->routes[i];
    endpoint.scheme = route ? route->endpoint.scheme : SCHEME_TCP;
    CLEANUP(free_text)
    char *authority = xasprintf(endpoint.port == scheme_port(endpoint.scheme) ? "%s" : "%s:%u",
                                endpoint.host, endpoint.port);
    struct connection connection = {
        .broker = broker,
        .route = route,
        .endpoint = endpoint,
        .authority = authority,
        .client.fd = client,
    };
    broker->connection_count++;
    LIST_INSERT_HEAD(&broker->connections, &connection, peers);
    loop_watch(fiber_loop(), &connection.hangup, client, POLLHUP, client_hung_up, &connection);
    if (endpoint.scheme == SCHEME_TCP)
        with_request(&connection, route ? serve_tcp : deny_unknown);
    else
        serve_http(&connection);
    upstream_close(&connection.upstream, false);
    loop_remove(fiber_loop(), &connection.hangup);
    LIST_REMOVE(&connection, peers);
    broker->connection_count--;
}

/* Once is enough, however many are refused. */
static void say_full(struct broker *broker)
{
    if (broker->said_full)
        return;
    broker->said_full = true;
    json_t *reason = json_sprintf("the task has %d connections open, so more are refused",
                                  EXCHANGE_CONNECTIONS_MAX);
    control_log(broker, LOG_AND_GO, "connect",
                json_pack("{ss ss sO so}", "decision", "denied", "limit", "connections", "reason",
                          reason, "notice", reason));
}

/* Takes one OPEN and serves its connection, while another fiber takes the next. */
void connection_accept(void *argument)
{
    struct broker *broker = argument;
    CLEANUP(close_fd) int client = -1;
    char text[HOST_MAX + sizeof ".:65535"];
    struct message offer = {.data = text, .size = sizeof text, .fds = &client, .fd_count = 1};
    while (!channel_receive(NET_FD_EXCHANGES, &offer)) {
        client = -1; /* one that came with a bad message has been closed */
        if (errno == EPIPE)
            return;
        fiber_park(NET_FD_EXCHANGES, POLLIN);
    }
    fiber_start(connection_accept, broker, NULL);
    struct endpoint endpoint = {.scheme = SCHEME_TCP};
    if (!offer.size || broker->connection_count == EXCHANGE_CONNECTIONS_MAX)
        say_full(broker);
    else if (client < 0 ? host_parse(text, offer.size, endpoint.host)
                        : authority_parse(text, offer.size, &endpoint) &&
                              fcntl(client, F_SETFL, O_NONBLOCK) == 0)
        serve(broker, client, endpoint);
}
