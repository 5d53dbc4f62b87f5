#include "clients/serve/http/server.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "clients/serve/http/rpc.h"

#define CONNECTIONS_MAX   4096U
#define CONNECTION_MEMORY ((size_t)256 * KIB) /* bounds a request's head */
#define THREAD_STACK      ((size_t)512 * KIB)
#define DRAINED_MAX       (64 * KIB)

static int socket_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

static void note_connection(void *context, struct MHD_Connection *connection, void **own,
                            enum MHD_ConnectionNotificationCode code)
{
    (void)own;
    struct server *server = context;
    if (code == MHD_CONNECTION_NOTIFY_STARTED)
        door_add(&server->door, socket_of(connection));
    else
        door_remove(&server->door, socket_of(connection));
}

static void *open_exchange(void *server, const char *target, struct MHD_Connection *connection)
{
    struct exchange *exchange = xcalloc(1, sizeof *exchange);
    exchange->server = server;
    exchange->connection = connection;
    exchange->client = socket_of(connection);
    exchange->target = xstrdup(target);
    return exchange;
}

static void close_exchange(void *server, struct MHD_Connection *connection, void **exchange,
                           enum MHD_RequestTerminationCode code)
{
    (void)server, (void)connection, (void)code;
    if (*exchange)
        exchange_free(*exchange);
    *exchange = NULL;
}

static void reply_failure(struct exchange *exchange)
{
    const struct failure *failure = &exchange->failure;
    CLEANUP(buffer_free) struct buffer text = {0};

    switch (exchange->dialect) {
    case DIALECT_REST:
        reply_json(exchange, failure->status,
                   json_pack("{si so}", "code", (int)failure->status, "message",
                             json_guest_text(failure->error.text)));
        break;
    case DIALECT_RPC:
        reply_json(exchange, failure->status, rpc_error(failure));
        break;
    case DIALECT_RPC_STREAM:
        rpc_append_end(&text, failure);
        reply_bytes(exchange, MHD_HTTP_OK, RPC_STREAM_TYPE, &text);
        break;
    case DIALECT_TEXT:
        buffer_append_text(&text, failure->error.text);
        reply_bytes(exchange, failure->status, "text/plain; charset=utf-8", &text);
        break;
    }
}

static enum MHD_Result respond(struct exchange *exchange)
{
    if (exchange->failure.status)
        reply_failure(exchange);

    /* Whatever a guest serves here shares its address with the API, so it gets no origin. */
    /* Guard: no-origin */
    if (!exchange->is_by_name) {
        reply_add_header(exchange, "Content-Security-Policy", "sandbox");
        reply_add_header(exchange, "X-Content-Type-Options", "nosniff");
    }

    exchange_renew(exchange);
    return MHD_queue_response(exchange->connection, exchange->status, exchange->response);
}

/* UINT64_MAX if it is chunked. */
static uint64_t declared_size(const struct exchange *exchange)
{
    if (exchange_header(exchange, MHD_HTTP_HEADER_TRANSFER_ENCODING))
        return UINT64_MAX;

    const char *length = exchange_header(exchange, MHD_HTTP_HEADER_CONTENT_LENGTH);
    return length ? strtoull(length, NULL, 10) : 0;
}

static bool refuse_size(struct exchange *exchange)
{
    return refuse(&exchange->failure, FAILURE_TOO_LARGE, "the body is over %llu MiB",
                  EXCHANGE_BODY_MAX / MIB);
}

static bool begin(struct exchange *exchange)
{
    const struct handler *handler = exchange->handler;
    uint64_t size = declared_size(exchange);
    if (!handler->take && size != UINT64_MAX && size > EXCHANGE_BODY_MAX)
        return refuse_size(exchange);
    return !handler->begin || handler->begin(exchange);
}

/*
 * A client that is still sending may never read a refusal that comes before the end of its body.
 * So the body is read and dropped first, unless it is large and a stranger's, or just too large.
 */
static enum MHD_Result take_head(struct exchange *exchange)
{
    if (!exchange->server->route(exchange))
        return declared_size(exchange) > DRAINED_MAX ? respond(exchange) : MHD_YES;

    door_remove(&exchange->server->door, exchange->client);
    if (!begin(exchange) && exchange->failure.status == FAILURE_TOO_LARGE)
        return respond(exchange);

    exchange_renew(exchange);
    return MHD_YES;
}

static void take_body(struct exchange *exchange, const char *bytes, size_t size)
{
    if (exchange->failure.status)
        return;

    if (exchange->handler->take)
        exchange->handler->take(exchange, bytes, size);
    else if (exchange->body.size + size > EXCHANGE_BODY_MAX)
        refuse_size(exchange);
    else
        buffer_append(&exchange->body, bytes, size);
    exchange_renew(exchange);
}

/* The library calls this for the head, for each piece of the body, and at its end. */
static enum MHD_Result advance(void *server, struct MHD_Connection *connection, const char *path,
                               const char *method, const char *version, const char *bytes,
                               size_t *size, void **context)
{
    (void)server, (void)connection, (void)version;
    struct exchange *exchange = *context;
    if (!exchange->method) {
        exchange->method = method;
        exchange->path = path;
        return take_head(exchange);
    }

    if (*size > 0) {
        take_body(exchange, bytes, *size);
        *size = 0;
        return MHD_YES;
    }

    if (!exchange->failure.status && exchange->handler->answer(exchange))
        exchange->failure.status = 0; /* a step that was tried may have failed on the way */
    return respond(exchange);
}

bool server_start(struct server *server, struct error *error)
{
    pthread_mutex_init(&server->door.lock, NULL);
    if (!listener_start(&server->listener, error))
        return false;

    unsigned flags = MHD_USE_INTERNAL_POLLING_THREAD | MHD_USE_THREAD_PER_CONNECTION |
                     MHD_USE_POLL | MHD_USE_ITC | MHD_ALLOW_UPGRADE;
    struct MHD_OptionItem tls[] = {
        {MHD_OPTION_HTTPS_MEM_CERT, 0, (void *)server->certificate},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, (void *)server->private_key},
        {MHD_OPTION_END, 0, NULL},
    };
    if (server->certificate)
        flags |= MHD_USE_TLS;
    else
        tls[0].option = MHD_OPTION_END;

    /* clang-format off */
    struct MHD_Daemon *daemon = MHD_start_daemon(
        flags, 0, NULL, NULL, advance, server,
        MHD_OPTION_LISTEN_SOCKET, server->listener.socket,
        MHD_OPTION_CONNECTION_LIMIT, CONNECTIONS_MAX,
        MHD_OPTION_CONNECTION_TIMEOUT, EXCHANGE_IDLE_SECONDS,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY,
        MHD_OPTION_THREAD_STACK_SIZE, THREAD_STACK,
        MHD_OPTION_NOTIFY_CONNECTION, note_connection, server,
        MHD_OPTION_URI_LOG_CALLBACK, open_exchange, server,
        MHD_OPTION_NOTIFY_COMPLETED, close_exchange, server,
        MHD_OPTION_ARRAY, tls,
        MHD_OPTION_END);
    /* clang-format on */

    if (!daemon && server->certificate)
        return fail(error,
                    "--tls-certificate and --tls-key are not a certificate and its key, in PEM");
    if (!daemon)
        return fail_errno(error, "cannot start the server");
    return true;
}
