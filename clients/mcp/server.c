#include "clients/mcp/server.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/json.h"
#include "version.h"

#define META_VERSION        "io.modelcontextprotocol/protocolVersion"
#define META_CAPABILITIES   "io.modelcontextprotocol/clientCapabilities"
#define META_SERVER         "io.modelcontextprotocol/serverInfo"
#define UNSUPPORTED_VERSION (-32022)
#define WAIT_MS_MAX         1000
#define PROGRESS_NS         (5 * NS_PER_SECOND)

static const char stateless_version[] = "2026-07-28";
static const char *const handshake_versions[] = {"2025-11-25", "2025-06-18", "2025-03-26",
                                                 "2024-11-05"};

static json_t *meta(const struct rpc_request *request, const char *key)
{
    return json_object_get(json_object_get(request->params, "_meta"), key);
}

static json_t *identity(void)
{
    return json_pack("{ss ss}", "name", "cordon", "version", VERSION);
}

static json_t *supported_versions(void)
{
    json_t *versions = json_pack("[s]", stateless_version);
    for (size_t i = 0; i < ARRAY_COUNT(handshake_versions); i++)
        json_array_append_new(versions, json_string(handshake_versions[i]));
    return versions;
}

static void answer(struct rpc_request *request, json_t *result)
{
    if (meta(request, META_VERSION)) {
        json_t *more =
            json_pack("{ss s{so}}", "resultType", "complete", "_meta", META_SERVER, identity());
        json_object_update_recursive(result, more);
        json_decref(more);
    }
    rpc_answer(request, result);
}

/* The lists describe this operator's spec, so no other client may be given them. */
static void answer_list(struct rpc_request *request, json_t *result)
{
    if (meta(request, META_VERSION))
        json_object_update_new(result, json_pack("{si ss}", "ttlMs", 0, "cacheScope", "private"));
    answer(request, result);
}

static void serve_initialize(struct server *server, struct rpc_request *request)
{
    const char *wanted = json_get_text(request->params, "protocolVersion");
    if (!wanted) {
        rpc_refuse(request, RPC_INVALID_PARAMS, "initialize needs protocolVersion", NULL);
        return;
    }
    const char *version = handshake_versions[0];
    for (size_t i = 0; i < ARRAY_COUNT(handshake_versions); i++)
        if (strcmp(wanted, handshake_versions[i]) == 0)
            version = wanted;
    answer(request,
           json_pack("{ss s{s{}} so ss}", "protocolVersion", version, "capabilities", "tools",
                     "serverInfo", identity(), "instructions", server->instructions));
}

static void serve_discover(struct server *server, struct rpc_request *request)
{
    answer_list(request, json_pack("{so s{s{}} ss}", "supportedVersions", supported_versions(),
                                   "capabilities", "tools", "instructions", server->instructions));
}

static void serve_ping(struct server *server, struct rpc_request *request)
{
    (void)server;
    answer(request, json_object());
}

static void serve_list(struct server *server, struct rpc_request *request)
{
    answer_list(request, json_pack("{sO}", "tools", server->tools));
}

static bool is_listed(const struct server *server, const json_t *name)
{
    for (size_t i = 0; i < json_array_size(server->tools); i++)
        if (json_equal(name, json_object_get(json_array_get(server->tools, i), "name")))
            return true;
    return false;
}

static void serve_call(struct server *server, struct rpc_request *request)
{
    const json_t *name = json_object_get(request->params, "name");
    const json_t *arguments = json_object_get(request->params, "arguments");
    if (!is_listed(server, name))
        rpc_refuse(request, RPC_INVALID_PARAMS, "there is no such tool", NULL);
    else if (arguments && !json_is_object(arguments) && !json_is_null(arguments))
        rpc_refuse(request, RPC_INVALID_PARAMS, "arguments must be an object", NULL);
    else if (server->call_count == SERVER_CALLS_MAX)
        rpc_refuse(request, RPC_INTERNAL_ERROR, "64 calls are waiting already", NULL);
    else
        server->calls[server->call_count++] = request;
}

static struct rpc_request *take_call(struct server *server, size_t index)
{
    struct rpc_request *call = server->calls[index];
    server->call_count--;
    for (size_t i = index; i < server->call_count; i++)
        server->calls[i] = server->calls[i + 1];
    return call;
}

static void cancel(struct server *server, const json_t *id)
{
    for (size_t i = server->call_count; i-- > 0;) {
        if (!json_equal(server->calls[i]->id, id))
            continue;
        if (i == 0 && server->serving)
            server->cancelled = true;
        else
            rpc_drop(take_call(server, i));
    }
}

static const struct method {
    const char *name;
    void (*serve)(struct server *server, struct rpc_request *request);
} methods[] = {
    {"initialize", serve_initialize}, {"server/discover", serve_discover}, {"ping", serve_ping},
    {"tools/list", serve_list},       {"tools/call", serve_call},
};

static const struct method *find_method(const char *name)
{
    for (size_t i = 0; i < ARRAY_COUNT(methods); i++)
        if (strcmp(name, methods[i].name) == 0)
            return &methods[i];
    return NULL;
}

static void take_notification(struct server *server, struct rpc_request *request)
{
    if (strcmp(request->method, "notifications/cancelled") == 0)
        cancel(server, json_object_get(request->params, "requestId"));
    rpc_drop(request);
}

static void serve(void *context, struct rpc_request *request)
{
    struct server *server = context;
    if (!request->id) {
        take_notification(server, request);
        return;
    }

    json_t *version = meta(request, META_VERSION);
    if (version && strcmp(json_string_value(version) ?: "", stateless_version) != 0) {
        rpc_refuse(request, UNSUPPORTED_VERSION, "unsupported protocol version",
                   json_pack("{so sO}", "supported", supported_versions(), "requested", version));
        return;
    }

    const struct method *method = find_method(request->method);
    if (!method) {
        rpc_refuse(request, RPC_METHOD_NOT_FOUND, "there is no such method", NULL);
        return;
    }

    /* With no `initialize`, each request must say all that it would have said. */
    bool is_stateless = version || method->serve == serve_discover;
    bool has_meta = version && json_is_object(meta(request, META_CAPABILITIES));
    if (is_stateless && !has_meta)
        rpc_refuse(request, RPC_INVALID_PARAMS,
                   "_meta needs " META_VERSION " and " META_CAPABILITIES, NULL);
    else
        method->serve(server, request);
}

bool server_open(struct server *server, json_t *tools, const char *instructions,
                 struct error *error)
{
    sigset_t endings;
    sigemptyset(&endings);
    sigaddset(&endings, SIGHUP);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGTERM);
    sigprocmask(SIG_BLOCK, &endings, NULL);
    signal(SIGPIPE, SIG_IGN);

    *server = (struct server){.rpc = {.serve = serve, .context = server},
                              .tools = tools,
                              .instructions = instructions,
                              .signals = signalfd(-1, &endings, SFD_CLOEXEC)};
    if (server->signals < 0)
        return fail_errno(error, "cannot wait for signals");
    return true;
}

/* It keeps a client from giving up on a long call, or on one that waits for an approval. */
static void report_progress(struct server *server)
{
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    if (!server->serving || server->cancelled || now - server->progress_sent < PROGRESS_NS)
        return;
    json_t *token = meta(server->calls[0], "progressToken");
    server->progress_sent = now;
    if (json_is_string(token) || json_is_integer(token))
        rpc_notify(&server->rpc, "notifications/progress",
                   json_pack("{sO sI}", "progressToken", token, "progress",
                             (json_int_t)((now - server->call_began) / NS_PER_SECOND)));
}

static void wait_once(struct server *server, int fd, int timeout_ms)
{
    enum {
        INPUT,
        SIGNALS,
        OUTPUT,
        CALLERS,
        FIRST_OF_SIDE
    };
    struct pollfd sources[FIRST_OF_SIDE + SERVER_SIDE_WATCHES_MAX] = {
        [INPUT] = {server->rpc.input_ended ? -1 : STDIN_FILENO, POLLIN, 0},
        [SIGNALS] = {server->signals, POLLIN, 0},
        [OUTPUT] = {server->rpc.output_ended ? -1 : STDOUT_FILENO, 0, 0},
        [CALLERS] = {fd, POLLIN, 0},
    };
    const struct server_side *side = &server->side;
    size_t count = FIRST_OF_SIDE;
    if (side->watch)
        count += side->watch(side->context, &sources[FIRST_OF_SIDE]);
    poll(sources, count, timeout_ms);

    struct signalfd_siginfo unused;
    if (sources[INPUT].revents)
        rpc_receive(&server->rpc);
    if (sources[SIGNALS].revents && read_exactly(server->signals, &unused, sizeof unused))
        server->stopped = true;
    if (sources[OUTPUT].revents)
        server->rpc.output_ended = true;
    if (side->serve)
        side->serve(side->context);

    report_progress(server);
    if (server->serving && server->rpc.output_ended)
        server->cancelled = true;
}

void server_wait(struct server *server, int fd)
{
    wait_once(server, fd, WAIT_MS_MAX);
}

void server_wait_briefly(struct server *server, uint64_t ns)
{
    wait_once(server, -1, (int)MIN(ns / NS_PER_MS + 1, WAIT_MS_MAX));
}

const json_t *server_next_call(struct server *server)
{
    while (!server->stopped && !server->rpc.output_ended) {
        if (server->call_count) {
            server->serving = true;
            server->call_began = server->progress_sent = clock_ns(CLOCK_MONOTONIC);
            return server->calls[0]->params;
        }
        if (server->rpc.input_ended)
            break;
        wait_once(server, -1, -1);
    }
    return NULL;
}

void server_answer(struct server *server, json_t *result)
{
    struct rpc_request *call = take_call(server, 0);
    if (server->cancelled) {
        json_decref(result);
        rpc_drop(call);
    } else {
        answer(call, result);
    }
    server->serving = server->cancelled = false;
}
