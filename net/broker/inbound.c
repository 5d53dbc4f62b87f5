/*
 * The broker cannot bind or listen: it accepts only on the sockets that the launcher has given it.
 * For each client that the allowance admits, it offers the gateway a channel (net/exchange.h).
 *
 * Clients are strangers, so what they do is kept apart from what the task does. They have their own
 * share of connections, and a client that is refused is not one of the task's denials.
 */
#include "net/broker/inbound.h"

#include "base/alloc.h"
#include "net/broker/connection.h"
#include "net/broker/enforce.h"
#include "net/broker/tunnel.h"
#include "net/launcher_protocol.h"

#define RETRY_MS 20 /* while there is no room for another client */

struct listener {
    struct route *route;
    int fd;
    struct error last_refusal; /* empty once a client has been admitted again */
};

struct caller {
    struct listener *listener;
    int fd;
    struct sockaddr_storage address;
};

static json_t *caller_record(const struct caller *caller, const char *decision)
{
    CLEANUP(free_text) char *peer = NULL; /* a Unix socket's client has no address */
    if (caller->address.ss_family != AF_UNIX)
        peer = address_format_socket(&caller->address);

    return json_pack("{ss* ss}", "peer", peer, "decision", decision);
}

/* A client may knock thousands of times a second, so a run of like refusals has one record. */
static void log_refusal(const struct caller *caller, const struct request *request)
{
    struct error *last = &caller->listener->last_refusal;
    const struct error *reason = &request->failure.reason;
    if (strcmp(last->text, reason->text) == 0)
        return;
    *last = *reason;

    json_t *record = caller_record(caller, "denied");
    json_set_text(record, "reason", reason->text);
    json_object_set_new(record, "notice",
                        json_sprintf("connections to %s are refused: %s",
                                     caller->listener->route->grant->name, reason->text));
    request_log(request, LOG_AND_WAIT, "accept", record);
}

/* Sends the gateway the channel's far end, which it closes. Returns whether the guest accepts. */
static bool call_guest(struct request *request, int *far_end)
{
    struct connection *connection = request->connection;
    uint16_t port = connection->route->grant->port;
    struct message offer = {EXCHANGE_INBOUND, &port, sizeof port, far_end, 1};

    /* If the offer fails, this close hangs the channel up, and no answer comes. */
    exchange_send_message(NET_FD_EXCHANGES, &offer);
    close_fd(far_end);

    if (!exchange_receive(&connection->client) || connection->client.type != EXCHANGE_OPENED)
        return give_up(&request->failure, "nothing in the task listens on port %u", port);

    /* It may have been cut while it waited. */
    return request->failure.kind == FAILURE_NONE;
}

static void serve_request(const struct caller *caller, struct request *request, int *far_end)
{
    if (!enforce_may_begin(request)) {
        log_refusal(caller, request);
        return;
    }
    caller->listener->last_refusal.text[0] = '\0';

    if (enforce_admit(request, "accept", caller_record(caller, "allowed"))) {
        /* A step is not waiting for this connection, so it must not count as a request in flight.
         */
        request->stage = STAGE_TUNNEL;
        if (call_guest(request, far_end))
            tunnel_run(request);
    }

    request->stage = STAGE_OVER;
    if (request->failure.kind != FAILURE_NONE)
        request_log(request, LOG_AND_WAIT, "response",
                    json_pack("{ss}", "error", request->failure.reason.text));
}

/* `ends` is the channel for the gateway. */
static void serve_connection(struct caller *caller, int ends[2])
{
    struct connection connection;
    struct request request;

    connection_open_inbound(&connection, caller->listener->route, ends[0], caller->fd);
    caller->fd = -1;
    request_begin(&request, &connection);

    serve_request(caller, &request, &ends[1]);

    /* A tunnel has closed the client's socket. Otherwise the client must not think it was served.
     */
    hang_up(&connection.server);
    request_end(&request);
    connection_close(&connection);
}

/* Frees the caller. */
static void serve_caller(void *argument)
{
    struct caller *caller = argument;
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends) == 0) {
        serve_connection(caller, ends);
        close_fd(&ends[0]);
        close_fd(&ends[1]);
    }

    caller->listener->route->broker->inbound_count--;
    close_fd(&caller->fd);
    free(caller);
}

/* Clients wait in the kernel's backlog meanwhile. */
static void pause_accepting(void)
{
    fiber_set_timeout(fiber_self(), RETRY_MS);
    fiber_wait(-1, 0);
}

static void accept_one(struct listener *listener)
{
    struct caller caller = {.listener = listener};
    socklen_t size = sizeof caller.address;

    caller.fd = accept4(listener->fd, (struct sockaddr *)&caller.address, &size, SOCK_NONBLOCK);
    if (caller.fd < 0) {
        if (errno == EAGAIN)
            fiber_park(listener->fd, POLLIN);
        else
            pause_accepting();
        return;
    }

    struct caller *kept = xcalloc(1, sizeof *kept);
    *kept = caller;
    listener->route->broker->inbound_count++;
    fiber_start(serve_caller, kept, NULL);
}

/* The limit on clients also bounds how long this runs without a wait. */
static void accept_callers(void *argument)
{
    struct listener *listener = argument;

    for (;;) {
        if (listener->route->broker->inbound_count < EXCHANGE_INBOUND_MAX)
            accept_one(listener);
        else
            pause_accepting();
    }
}

void inbound_start(struct route *route, int fd)
{
    struct listener *listener = xcalloc(1, sizeof *listener);

    listener->route = route;
    listener->fd = fd;
    fiber_start(accept_callers, listener, NULL);
}
