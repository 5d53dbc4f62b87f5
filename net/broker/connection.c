/* A connection's life: it is opened to a granted endpoint, and serves requests or one tunnel. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/text.h"
#include "net/broker/request.h"
#include "net/launcher_protocol.h"

#define DRAIN_MS  1000
#define FAULT_MAX 256

static json_t *connect_record(const struct connection *connection)
{
    return json_pack("{ss ss}", "endpoint", connection->authority.data, "decision", "allowed");
}

static void log_denial(struct connection *connection, const char *advice)
{
    connection_log_denial(connection, "connect", connect_record(connection),
                          connection->authority.data, advice);
}

static void deny_unknown(struct connection *connection)
{
    const struct endpoint *endpoint = &connection->endpoint;
    struct buffer advice = {0};
    buffer_append_text(&advice, "  grants:\n    NAME:\n");
    if (endpoint->port == 0 || endpoint->port == 80 || endpoint->port == 443)
        buffer_printf(&advice, "      url: http%s://%s\n      read: [\"GET /**\"]",
                      endpoint->port == 80 ? "" : "s", endpoint->host);
    else
        buffer_printf(&advice, "      tcp: %s:%u", endpoint->host, endpoint->port);
    deny(connection, "no grant names this host%s", endpoint->port ? " and port" : "");
    log_denial(connection, advice.data);
    buffer_free(&advice);
}

static bool receive_open(struct connection *connection)
{
    struct message *message = &connection->message;
    if (!exchange_receive(connection->main, connection->client, message) ||
        message->type != EXCHANGE_OPEN)
        return false;
    char *text = message->data, *separator = memchr(text, '\0', message->size);
    if (!separator || separator + 1 == text + message->size || text[message->size - 1])
        return false;
    if (strcmp(separator + 1, "0") == 0)
        return host_parse(text, strlen(text), connection->endpoint.host);
    *separator = ':';
    return authority_parse(text, message->size - 1, &connection->endpoint);
}

static bool send_opened(struct connection *connection)
{
    uint8_t scheme = (uint8_t)connection->endpoint.scheme;
    return exchange_send(connection->main, connection->client, EXCHANGE_OPENED, &scheme, 1);
}

static void serve_tcp(struct connection *connection)
{
    if (connection_admit(connection, false, "connect", connect_record(connection)) &&
        upstream_open(connection) && send_opened(connection))
        tunnel_run(connection);
    if (connection->failure == FAILURE_DENIED)
        log_denial(connection, NULL);
    else if (connection->failure)
        connection_log_failure(connection, connection->authority.data);
}

static void log_fault(struct connection *connection)
{
    const struct message *message = &connection->message;
    struct buffer reason = {0};
    text_escape(&reason, message->data, strnlen(message->data, MIN(message->size, FAULT_MAX)));
    deny(connection, "%s", reason.size ? reason.data : "a fault");
    log_denial(connection, NULL);
    buffer_free(&reason);
}

static void serve_http(struct connection *connection)
{
    struct fiber *self = connection->main;
    for (bool more = send_opened(connection); more;) {
        connection->phase = PHASE_IDLE;
        connection->failure = FAILURE_NONE;
        self->cancelled = connection->client_closed;
        self->deadline = 0;
        if (!exchange_receive(self, connection->client, &connection->message))
            return;
        uint32_t type = connection->message.type;
        connection->guest_closed |= type == EXCHANGE_GONE;
        /* DATA and END are the rest of a body whose request has been answered. */
        if (type != EXCHANGE_REQUEST && type != EXCHANGE_FAULT)
            continue;
        connection->phase = PHASE_JUDGING;
        connection->id = ++connection->broker->last_request;
        if (type == EXCHANGE_FAULT)
            log_fault(connection);
        more = type == EXCHANGE_REQUEST && request_serve(connection);
    }
}

static void serve_opened(struct connection *connection)
{
    struct broker *broker = connection->broker;
    for (size_t i = 0; i < broker->route_count; i++)
        if (endpoint_covers(&broker->routes[i].endpoint, &connection->endpoint))
            connection->route = &broker->routes[i];
    struct endpoint *endpoint = &connection->endpoint;
    endpoint->scheme = connection->route ? connection->route->endpoint.scheme : SCHEME_TCP;
    buffer_printf(&connection->authority,
                  endpoint->port == scheme_port(endpoint->scheme) ? "%s" : "%s:%u", endpoint->host,
                  endpoint->port);
    if (endpoint->scheme != SCHEME_TCP) {
        serve_http(connection);
        return;
    }
    connection->id = ++broker->last_request;
    if (connection->route)
        serve_tcp(connection);
    else
        deny_unknown(connection);
}

static void client_hung_up(void *context, int events)
{
    (void)events;
    struct connection *connection = context;
    connection->hangup.events = 0;
    connection->client_closed = true;
    /* What the guest wrote into a tunnel still goes out, and a write's outcome is still logged. */
    if (connection->tunnel && connection->sender)
        fiber_set_timeout(connection->sender, DRAIN_MS);
    else if (connection->phase >= PHASE_READING && !connection->committed)
        fiber_cancel(connection->main);
    fiber_wake(connection->sender);
}

static void serve(struct fiber *self, void *argument)
{
    struct connection *connection = argument;
    struct loop *loop = &connection->broker->fibers.loop;
    connection->main = self;
    connection->message.data = xreallocarray(NULL, 1, EXCHANGE_PAYLOAD_MAX);
    connection->hangup = (struct watch){connection->client, POLLHUP, 0, client_hung_up, connection};
    loop_add(loop, &connection->hangup);
    if (fcntl(connection->client, F_SETFL, O_NONBLOCK) == 0 && receive_open(connection))
        serve_opened(connection);
    loop_remove(loop, &connection->hangup);
    upstream_close(connection, false);
    close(connection->client);
    *connection->slot = NULL;
    buffer_free(&connection->authority);
    free(connection->message.data);
    free(connection);
}

static void accept_one(struct broker *broker, int client)
{
    for (size_t i = 0; i < EXCHANGE_CONNECTIONS_MAX; i++) {
        struct connection **slot = &broker->connections[i];
        if (*slot)
            continue;
        *slot = xcalloc(1, sizeof **slot);
        **slot = (struct connection){broker, slot, .client = client, .phase = PHASE_JUDGING};
        fiber_start(&broker->fibers, serve, *slot, NULL);
        return;
    }
    if (!broker->said_full)
        say("the task has %d connections open, so more are refused", EXCHANGE_CONNECTIONS_MAX);
    broker->said_full = true;
    close(client);
}

void connections_accept(struct fiber *self, void *argument)
{
    for (;;) {
        int client;
        struct message offer = {.fds = &client, .fd_count = 1};
        bool received = channel_receive(NET_FD_EXCHANGES, &offer);
        if (!received && errno == EPIPE)
            return;
        if (received && offer.fd_count)
            accept_one(argument, client);
        fiber_park(self, NET_FD_EXCHANGES, POLLIN);
    }
}
