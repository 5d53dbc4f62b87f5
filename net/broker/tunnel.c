/*
 * The main fiber carries the server's bytes and the sender carries the guest's. Either side may end
 * its own direction while the other goes on. If one breaks, the other is reset, so that a stream
 * which was cut never looks whole.
 */
#include "net/broker/tunnel.h"

#include <sys/socket.h>

#include "net/broker/enforce.h"
#include "net/broker/relay.h"

enum upload_end {
    GUEST_ENDED,
    GUEST_BROKE,
    SERVER_DEAF,
};

struct tunnel {
    struct request *request;
    bool guest_ended; /* in order, and all that it sent has gone out */
};

static enum upload_end carry_guests_bytes(struct request *request)
{
    struct exchange *client = &request->connection->client;
    while (exchange_receive(client)) {
        if (client->type == EXCHANGE_END)
            return GUEST_ENDED;

        if (!enforce_spend(request, client->payload.size))
            return GUEST_BROKE;
        if (!stream_write(&request->connection->upstream.stream, client->payload, 0))
            return SERVER_DEAF;
        fiber_yield();
    }
    return GUEST_BROKE;
}

static void run_sender(void *argument)
{
    struct tunnel *tunnel = argument;
    struct connection *connection = tunnel->request->connection;

    enum upload_end end = carry_guests_bytes(tunnel->request);
    if (end == GUEST_ENDED) {
        tunnel->guest_ended = true;
        connection->presence = MAX(connection->presence, CLIENT_FINISHED);
        shutdown(connection->upstream.stream.fd, SHUT_WR);
    }

    /* A server that has stopped reading may still have something to say. */
    if (end == GUEST_BROKE || connection->presence == CLIENT_GONE)
        fiber_cancel(tunnel->request->main);
}

void tunnel_run(struct request *request)
{
    struct connection *connection = request->connection;
    struct tunnel tunnel = {.request = request};

    request->stage = STAGE_TUNNEL;
    fiber_start(run_sender, &tunnel, &request->sender);
    bool sound = relay_tunnel(request);

    /* Even if the client has hung up, what the guest wrote before that still goes out. */
    if (connection->presence == CLIENT_GONE)
        sound = true;
    while (sound && request->sender)
        sound = fiber_wait(-1, 0);
    fiber_stop(&request->sender);

    bool orderly = tunnel.guest_ended && request->failure.kind == FAILURE_NONE;
    upstream_finish(&connection->upstream, orderly ? UPSTREAM_CLOSE : UPSTREAM_RESET);
}
