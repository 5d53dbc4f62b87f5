/*
 * The main fiber carries the server's bytes and the sender carries the guest's. Either side may end
 * its own direction while the other goes on. If one breaks, the other is reset, so that a stream
 * which was cut never looks whole.
 */
#include "net/broker/tunnel.h"

#include <sys/socket.h>

#include "net/broker/enforce.h"
#include "net/broker/relay.h"

/* Returns whether the guest's side has ended in order, with all of its bytes gone out. */
static bool carry_guests_bytes(struct request *request)
{
    struct exchange *client = &request->connection->client;
    while (exchange_receive(client)) {
        if (client->type == EXCHANGE_END)
            return true;
        if (!enforce_spend(request, client->payload.size))
            break;

        /* A server that has stopped reading may still have something to say. */
        if (!stream_write(&request->connection->server, client->payload, 0))
            return false;
        fiber_share();
    }

    fiber_cancel(request->main);
    return false;
}

static void run_sender(void *argument)
{
    struct request *request = argument;
    struct connection *connection = request->connection;

    if (carry_guests_bytes(request)) {
        request->body_state = BODY_STREAMED;
        connection->presence = MAX(connection->presence, CLIENT_FINISHED);
        shutdown(connection->server.fd, SHUT_WR);
    }
    if (connection->presence == CLIENT_GONE)
        fiber_cancel(request->main);
}

void tunnel_run(struct request *request)
{
    struct connection *connection = request->connection;

    request->stage = STAGE_TUNNEL;
    request->body_state = BODY_ARRIVING; /* what the guest sends is the tunnel's body */
    fiber_start(run_sender, request, &request->sender);
    bool sound = relay_tunnel(request);

    /* Even if the client has hung up, what the guest wrote before that still goes out. */
    if (connection->presence == CLIENT_GONE)
        sound = true;
    while (sound && request->sender)
        sound = fiber_wait(-1, 0);
    fiber_stop(&request->sender);

    if (request->body_state == BODY_STREAMED && request->failure.kind == FAILURE_NONE)
        stream_close(&connection->server);
    else
        hang_up(&connection->server);
}
