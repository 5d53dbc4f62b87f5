#include "net/broker/hangup.h"

#define DRAIN_MS 1000

void hangup_call_off(struct request *request)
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
    struct hangup *hangup = context;
    struct request *request = hangup->connection->request;

    hangup->watch.events = 0;
    hangup->connection->presence = CLIENT_GONE;
    if (!request)
        return;

    /* What the guest wrote into a tunnel still goes out, and a write's outcome is still logged. */
    if (request->stage == STAGE_TUNNEL && request->sender)
        fiber_set_timeout(request->sender, DRAIN_MS);
    else if (request_is_active(request) && !request_is_committed(request))
        hangup_call_off(request);
    fiber_wake(request->sender);
}

void hangup_watch(struct hangup *hangup, struct connection *connection)
{
    hangup->connection = connection;
    loop_watch(fiber_loop(), &hangup->watch, connection->client.fd, POLLHUP, client_hung_up,
               hangup);
}

void hangup_stop(const struct hangup *hangup)
{
    loop_remove(fiber_loop(), &hangup->watch);
}
