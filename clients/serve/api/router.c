/*
 * Who may ask for what. All of the server's authentication is in this file.
 *
 * A request is for the API, or for one port of one sandbox. It names the sandbox and the port in
 * two headers, or in a host name. Two ports are the server's own, and it answers for them itself.
 *
 *   the API                 its key
 *   processes and files     the sandbox's access token, or for /files a URL signed with it
 *   the notebook            that, or the sandbox's traffic token
 *   any other port          the sandbox's id, which cannot be guessed; and the traffic token too,
 *                           if the sandbox was made with allowPublicTraffic: false
 */
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "clients/serve/api/handlers.h"
#include "clients/serve/sandbox/lifecycle.h"

#define ENVD_PORT     49983
#define NOTEBOOK_PORT 49999

/* A * stands for one segment. */
struct route {
    const char *method, *path;
    const struct handler *handler;
    enum dialect dialect;
};

static bool answer_health(struct exchange *exchange)
{
    reply_empty(exchange, MHD_HTTP_NO_CONTENT);
    return true;
}

static const struct handler report_health = {.answer = answer_health};

static const struct route api_routes[] = {
    {"POST", "/v2/sandboxes", &create_sandbox, DIALECT_REST},
    {"GET", "/v2/sandboxes", &list_sandboxes, DIALECT_REST},
    {"POST", "/v2/sandboxes/*/connect", &connect_sandbox, DIALECT_REST},
    {"POST", "/sandboxes/*/pause", &pause_sandbox, DIALECT_REST},
    {"POST", "/sandboxes/*/fork", &fork_sandbox, DIALECT_REST},
    {"POST", "/sandboxes/*/timeout", &set_sandbox_timeout, DIALECT_REST},
    {"PUT", "/sandboxes/*/network", &set_sandbox_network, DIALECT_REST},
    {"POST", "/sandboxes/*/snapshots", &create_snapshot, DIALECT_REST},
    {"GET", "/sandboxes/*/metrics", &measure_sandbox, DIALECT_REST},
    {"GET", "/sandboxes/*", &describe_sandbox, DIALECT_REST},
    {"DELETE", "/sandboxes/*", &kill_sandbox, DIALECT_REST},
    {"GET", "/snapshots", &list_snapshots, DIALECT_REST},
    {"DELETE", "/templates/*", &delete_snapshot, DIALECT_REST},
    {0},
};

static const struct route envd_routes[] = {
    {"GET", "/health", &report_health, DIALECT_REST},
    {"GET", "/files", &download_file, DIALECT_REST},
    {"POST", "/files", &upload_files, DIALECT_REST},
    {"POST", "/process.Process/Start", &start_process, DIALECT_RPC_STREAM},
    {"POST", "/process.Process/Connect", &connect_process, DIALECT_RPC_STREAM},
    {"POST", "/process.Process/List", &list_processes, DIALECT_RPC},
    {"POST", "/process.Process/SendInput", &send_input, DIALECT_RPC},
    {"POST", "/process.Process/CloseStdin", &close_input, DIALECT_RPC},
    {"POST", "/process.Process/SendSignal", &send_signal, DIALECT_RPC},
    {"POST", "/process.Process/Update", &resize_terminal, DIALECT_RPC},
    {"POST", "/filesystem.Filesystem/Stat", &stat_path, DIALECT_RPC},
    {"POST", "/filesystem.Filesystem/ListDir", &list_folder, DIALECT_RPC},
    {"POST", "/filesystem.Filesystem/MakeDir", &make_folder, DIALECT_RPC},
    {"POST", "/filesystem.Filesystem/Move", &move_path, DIALECT_RPC},
    {"POST", "/filesystem.Filesystem/Remove", &remove_path, DIALECT_RPC},
    {"POST", "/filesystem.Filesystem/WatchDir", &watch_folder, DIALECT_RPC_STREAM},
    {0},
};

static const struct route notebook_routes[] = {
    {"POST", "/execute", &execute_code, DIALECT_TEXT},
    {"POST", "/contexts", &create_context, DIALECT_TEXT},
    {"GET", "/contexts", &list_contexts, DIALECT_TEXT},
    {"POST", "/contexts/*/restart", &restart_context, DIALECT_TEXT},
    {"DELETE", "/contexts/*", &remove_context, DIALECT_TEXT},
    {0},
};

/* On success, *argument is what the * stood for, allocated, or is left as it was. */
static bool path_matches(const char *pattern, const char *path, char **argument)
{
    const char *star = strchr(pattern, '*');
    if (!star)
        return strcmp(pattern, path) == 0;
    if (strncmp(pattern, path, (size_t)(star - pattern)) != 0)
        return false;

    const char *start = path + (star - pattern);
    size_t length = strcspn(start, "/");
    if (length == 0 || strcmp(star + 1, start + length) != 0)
        return false;

    *argument = xstrndup(start, length);
    return true;
}

static void choose_handler(struct exchange *exchange, const struct route *routes)
{
    for (const struct route *route = routes; route->method; route++) {
        if (strcmp(route->method, exchange->method) != 0)
            continue;
        if (path_matches(route->path, exchange->path, &exchange->argument)) {
            exchange->handler = route->handler;
            exchange->dialect = route->dialect;
            return;
        }
    }
}

static bool check_supported(struct exchange *exchange)
{
    if (!exchange->handler)
        return refuse(&exchange->failure, FAILURE_UNSUPPORTED, "cordon does not support %s %s",
                      exchange->method, exchange->path);
    return true;
}

static bool route_to_api(struct exchange *exchange)
{
    /* Guard: api-key */
    if (!secret_matches(exchange->server->api_key, exchange_header(exchange, "X-API-Key")))
        return refuse(&exchange->failure, FAILURE_NO_KEY,
                      "set E2B_API_KEY to what `cordon serve` printed");

    choose_handler(exchange, api_routes);
    return check_supported(exchange);
}

/* E2B's client signs "PATH:OPERATION:USER:TOKEN[:EXPIRY]" with a plain SHA-256. */
static bool is_signed_by(const struct record *record, const void *context)
{
    const struct exchange *exchange = context;
    const char *signature = exchange_parameter(exchange, "signature");
    const char *expiry = exchange_parameter(exchange, "signature_expiration");
    if (record->is_snapshot || !signature)
        return false;
    if (expiry && (expiry[strspn(expiry, "0123456789")] != '\0' ||
                   strtoll(expiry, NULL, 10) < fleet_now() / 1000))
        return false;

    /* A colon in the user's name would let one signed text stand for two requests. */
    const char *user = exchange_parameter(exchange, "username") ?: "";
    if (strchr(user, ':'))
        return false;

    CLEANUP(buffer_free) struct buffer text = {0};
    buffer_printf(&text, "%s:%s:%s:%s", exchange_parameter(exchange, "path") ?: "",
                  exchange->handler == &download_file ? "read" : "write", user,
                  record->access_token.text);
    if (expiry)
        buffer_printf(&text, ":%s", expiry);

    struct digest digest = sha256_of(text.data, text.size);
    CLEANUP(buffer_free) struct buffer expected = {0};
    buffer_append_text(&expected, "v1_");
    base64_encode(&expected, digest.bytes, sizeof digest.bytes);
    expected.data[strcspn(expected.data, "=")] = '\0';
    /* Guard: own-signature */
    return secret_matches(expected.data, signature);
}

static bool is_transfer(const struct exchange *exchange)
{
    return exchange->handler == &download_file || exchange->handler == &upload_files;
}

static bool is_admitted(const struct exchange *exchange, const struct record *record)
{
    const char *access = exchange_header(exchange, "X-Access-Token");
    const char *traffic = exchange_header(exchange, "E2B-Traffic-Access-Token");
    if (secret_matches(record->access_token.text, access))
        return true;

    if (exchange->port == ENVD_PORT)
        return is_transfer(exchange) && is_signed_by(record, exchange);
    if (secret_matches(record->traffic_token.text, traffic))
        return true;
    /* Guard: private-ports */
    return exchange->port != NOTEBOOK_PORT && !record->is_private;
}

static bool enter_sandbox(struct exchange *exchange)
{
    struct failure *failure = &exchange->failure;
    if (!exchange->sandbox)
        return refuse(failure, FAILURE_NOT_RUNNING, "there is no such sandbox");

    CLEANUP(record_free) struct record record = sandbox_record(exchange->sandbox);
    /* Guard: own-token */
    if (!is_admitted(exchange, &record))
        return refuse(failure, FAILURE_NO_KEY, "the request lacks this sandbox's token");
    if (!check_supported(exchange))
        return false;

    exchange->vm = sandbox_vm(exchange->sandbox);
    if (!exchange->vm && record.resumes_by_traffic && exchange->handler != &report_health) {
        if (!sandbox_connect(exchange->sandbox, record.timeout_ms, failure))
            return false;
        exchange->vm = sandbox_vm(exchange->sandbox);
    }
    if (!exchange->vm)
        return refuse(failure, FAILURE_NOT_RUNNING, "the sandbox is paused");

    struct error why;
    if (!vm_is_alive(exchange->vm, &why))
        return refuse(failure, FAILURE_NOT_RUNNING, "the sandbox has ended: %s", why.text);
    return true;
}

/* `port` ends where its digits do. */
static bool route_to_sandbox(struct exchange *exchange, const char *id, const char *port)
{
    unsigned long number = strtoul(port, NULL, 10);
    if (number == 0 || number > UINT16_MAX)
        return refuse(&exchange->failure, FAILURE_BAD_REQUEST, "a port is from 1 to 65535");
    exchange->port = (unsigned)number;

    if (exchange->port == ENVD_PORT) {
        choose_handler(exchange, envd_routes);
    } else if (exchange->port == NOTEBOOK_PORT) {
        choose_handler(exchange, notebook_routes);
    } else {
        exchange->handler = &relay_to_port;
        exchange->dialect = DIALECT_TEXT;
    }

    exchange->sandbox = fleet_find(exchange->server->fleet, id);
    return enter_sandbox(exchange);
}

/* Such a URL does not name its sandbox, so the signature has to find it. */
static bool route_signed_url(struct exchange *exchange)
{
    exchange->port = ENVD_PORT;
    choose_handler(exchange, envd_routes);
    if (is_transfer(exchange))
        exchange->sandbox = fleet_search(exchange->server->fleet, is_signed_by, exchange);

    if (!exchange->sandbox)
        return refuse(&exchange->failure, FAILURE_NO_KEY,
                      "the URL's signature is wrong or too old");
    return enter_sandbox(exchange);
}

bool route_request(struct exchange *exchange)
{
    char label[64];
    const char *host = exchange_header(exchange, MHD_HTTP_HEADER_HOST);
    enum host_kind kind = listener_judge_host(exchange->server->listener.domain, host, label);
    /* Guard: foreign-names */
    if (kind == HOST_FOREIGN)
        return refuse(&exchange->failure, FAILURE_FORBIDDEN,
                      "this server does not answer to that name; see --domain");

    /* A page that a guest serves reaches its own port by this name, and never the API. */
    /* Guard: names-of-sandboxes */
    if (kind == HOST_SANDBOX) {
        exchange->is_by_name = true;
        const char *dash = strchr(label, '-');
        return route_to_sandbox(exchange, dash ? dash + 1 : "", label);
    }

    const char *id = exchange_header(exchange, "E2b-Sandbox-Id");
    if (id)
        return route_to_sandbox(exchange, id, exchange_header(exchange, "E2b-Sandbox-Port") ?: "");
    if (strcmp(exchange->path, "/files") == 0)
        return route_signed_url(exchange);
    return route_to_api(exchange);
}
