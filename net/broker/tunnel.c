/* Opaque bytes, for a `tcp` grant or an upgraded WebSocket. */
#include <sys/socket.h>

#include "net/broker/broker.h"

static void send_upstream(struct fiber *self, void *argument)
{
    struct connection *connection = argument;
    struct message *message = &connection->message;
    bool reset = true;
    while (exchange_receive(self, connection->client, message)) {
        if (message->type == EXCHANGE_END) {
            connection->guest_closed = true;
            shutdown(connection->upstream.fd, SHUT_WR);
            reset = false;
            break;
        }
        /* A server that has stopped reading may still have something to say. */
        if (!connection_spend(connection, message->size) ||
            !stream_write(&connection->upstream, self, message->data, message->size)) {
            reset = false;
            break;
        }
        fiber_yield(self);
    }
    if (reset || connection->client_closed)
        fiber_cancel(connection->main);
}

/* Returns false if upstream failed, and true if it or the client has no more use for this half. */
static bool send_downstream(struct connection *connection)
{
    struct fiber *self = connection->main;
    struct stream *upstream = &connection->upstream;
    /* To hold bytes back would stall a dialogue, and tell the guest that they begin a secret. */
    struct redactor redactor = {&connection->route->wallet.needles, .eager = true};
    bool heard = true;
    while (heard && (upstream->unread.size || stream_fill(upstream, self)) &&
           connection_spend(connection, upstream->unread.size)) {
        struct piece data = redactor_feed(&redactor, upstream->unread);
        heard = exchange_send(self, connection->client, EXCHANGE_DATA, data.data, data.size);
        upstream->unread.size = 0;
    }
    buffer_free(&redactor.window);
    if (upstream->ended)
        exchange_send(self, connection->client, EXCHANGE_END, NULL, 0);
    return !heard || upstream->ended;
}

void tunnel_run(struct connection *connection)
{
    struct fiber *self = connection->main;
    self->deadline = 0;
    connection->tunnel = true;
    connection->guest_closed = false;
    fiber_start(&connection->broker->fibers, send_upstream, connection, &connection->sender);
    if (send_downstream(connection))
        while (fiber_join(self, &connection->sender))
            continue;
    fiber_stop(self, &connection->sender);
    upstream_close(connection, connection->failure || !connection->guest_closed);
    connection->tunnel = false;
}
