#include "net/broker/accept.h"

#include <fcntl.h>

#include "net/broker/connection.h"
#include "net/broker/serve.h"
#include "net/launcher_protocol.h"

/*
 * A guest that has closed its socket looks just like one that has closed only its sending side, so
 * its request goes on. Once a body has come, all that the client can still say is GONE.
 */
static bool may_be_abandoned(const struct connection *connection)
{
    const struct request *request = connection->request;
    if (!request || !request_is_active(request) || request_is_committed(request))
        return false;
    if (connection->presence != CLIENT_PRESENT)
        return connection->presence == CLIENT_FINISHED;

    bool waits = request->kind != REQUEST_OPAQUE && request->stage != STAGE_TUNNEL &&
                 request->body_state != BODY_ARRIVING;
    return waits && fd_is_ready(connection->client.fd, POLLIN);
}

/* Such requests give way when connections run out, the oldest first. False if there is none. */
static bool evict_abandoned(const struct broker *broker)
{
    struct connection *oldest = NULL;
    connections_for_each (connection, broker)
        if (!connection->is_inbound && may_be_abandoned(connection))
            oldest = connection;
    if (!oldest)
        return false;

    oldest->presence = CLIENT_GONE;
    connection_call_off(oldest->request);
    fiber_cancel(oldest->request->sender);
    return true;
}

/* Once is enough, however many are refused. */
static void say_full(struct broker *broker)
{
    if (broker->said_full)
        return;
    broker->said_full = true;

    json_t *reason = json_sprintf("the task has %d connections open, so more are refused",
                                  EXCHANGE_CONNECTIONS_MAX);
    log_event(&broker->log, LOG_AND_GO, "connect",
              json_pack("{ss ss sO so}", "decision", "denied", "limit", "connections", "reason",
                        reason, "notice", reason));
}

static bool make_room(struct broker *broker)
{
    if (broker->connection_count < EXCHANGE_CONNECTIONS_MAX)
        return true;

    /* One that was evicted counts until it has been logged. */
    if (broker->connection_count >= 2 * EXCHANGE_CONNECTIONS_MAX)
        return false;
    return evict_abandoned(broker);
}

/* `client` is -1 if the offer is only the gateway's report of a name that it has refused. */
static void take_offer(struct broker *broker, int client, const char *text, size_t size)
{
    struct endpoint endpoint = {.scheme = SCHEME_TCP};
    bool valid =
        client < 0 ? host_parse(text, size, endpoint.host) : authority_parse(text, size, &endpoint);
    if (!size) {
        say_full(broker);
        return;
    }
    if (!valid || (client >= 0 && fcntl(client, F_SETFL, O_NONBLOCK) != 0))
        return;

    if (!make_room(broker)) {
        say_full(broker);
        return;
    }

    struct connection connection;
    connection_open(&connection, broker, client, &endpoint);
    serve_connection_requests(&connection);
    connection_close(&connection);
}

void accept_connections(void *argument)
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

    /* This fiber is the connection's now, and another takes the next offer. */
    fiber_start(accept_connections, broker, NULL);
    take_offer(broker, client, text, offer.size);
}
