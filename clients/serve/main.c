/*
 * cordon-serve: `cordon serve`, which serves E2B's API (docs/e2b.md). It is a client of `cordon`,
 * and each sandbox is a `cordon live` whose program is cordon:shell.
 *
 *   http/      connections, requests and responses
 *   api/       who may ask for what (router.c), and E2B's requests
 *   sandbox/   the templates, the running sandboxes, and what is kept on disk
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "cli/commands.h"
#include "clients/serve/api/handlers.h"
#include "clients/serve/sandbox/lifecycle.h"
#include "policy/quantity.h"

#define DEFAULT_PLACE     "127.0.0.1:8249"
#define DEFAULT_DOMAIN    "localhost"
#define DEFAULT_SANDBOXES 1000
#define PEM_SIZE_MAX      MIB
#define TICK_NS           (200 * NS_PER_MS)

static const int stopping_signals[] = {SIGTERM, SIGINT, SIGHUP};

struct service {
    struct options options;
    struct store store;
    struct templates templates;
    struct fleet fleet;
    struct server server;
};

static bool read_bound(const struct options *options, enum option option,
                       const struct measure *measure, uint64_t *value, struct error *error)
{
    const char *text = option_value(options, option);
    if (!text)
        return true;
    if (!quantity_parse(measure, text, value, error))
        return fail(error, "%s: %s", option_syntax[option].name, error->text);
    if (*value == 0)
        return fail(error, "%s must be more than 0", option_syntax[option].name);
    return true;
}

static bool read_pem(const char *path, const char **text, struct error *error)
{
    struct buffer pem = {0};
    if (!read_path(path, &pem, PEM_SIZE_MAX))
        return fail_errno(error, "cannot read %s", path);
    *text = pem.data;
    return true;
}

static bool choose_protection(struct server *server, const struct options *options,
                              struct error *error)
{
    const char *certificate = option_value(options, OPTION_TLS_CERTIFICATE);
    const char *key = option_value(options, OPTION_TLS_KEY);
    if (!certificate != !key)
        return fail(error, "--tls-certificate and --tls-key go together");

    if (certificate) {
        if (!read_pem(certificate, &server->certificate, error))
            return false;
        return read_pem(key, &server->private_key, error);
    }

    if (!server->listener.is_loopback && !option_is_given(options, OPTION_PLAIN_HTTP))
        return fail(error,
                    "on %s the key would cross the network in the clear. Add "
                    "--tls-certificate and --tls-key, or else --plain-http",
                    server->listener.authority);
    return true;
}

static bool prepare_server(struct service *service, struct error *error)
{
    const struct options *options = &service->options;
    struct server *server = &service->server;
    server->fleet = &service->fleet;
    server->route = route_request;
    server->listener.domain = option_value(options, OPTION_DOMAIN) ?: DEFAULT_DOMAIN;

    const char *place = option_value(options, OPTION_LISTEN) ?: DEFAULT_PLACE;
    if (!listener_bind(&server->listener, place, error))
        return false;
    return choose_protection(server, options, error);
}

static bool prepare_fleet(struct service *service, struct error *error)
{
    const struct options *options = &service->options;
    struct fleet *fleet = &service->fleet;
    *fleet = (struct fleet){&service->store, &service->templates, .running_max = DEFAULT_SANDBOXES};
    if (!read_bound(options, OPTION_MAX_SANDBOXES, &in_count, &fleet->running_max, error))
        return false;
    if (!read_bound(options, OPTION_MAX_MEMORY, &in_bytes, &fleet->memory_max, error))
        return false;

    if (!store_acquire(&service->store, option_value(options, OPTION_STATE), error))
        return false;
    struct token key;
    if (!store_key(&service->store, &key, error))
        return false;
    service->server.api_key = xasprintf("e2b_%s", key.text);

    unsigned port = service->server.listener.port;
    if (!templates_pin(&service->templates, options, &service->store, port, error))
        return false;
    return fleet_open(fleet, error);
}

/*
 * A terminal or a service manager signals every process in the group. The sandboxes inherit these
 * signals as ignored, so they live until they have been paused. Here they are blocked as well, and
 * Linux keeps a blocked signal for sigtimedwait even if it is ignored.
 */
static sigset_t take_over_signals(void)
{
    sigset_t stopping;
    sigemptyset(&stopping);
    for (size_t i = 0; i < ARRAY_COUNT(stopping_signals); i++)
        sigaddset(&stopping, stopping_signals[i]);
    pthread_sigmask(SIG_BLOCK, &stopping, NULL);

    for (size_t i = 0; i < ARRAY_COUNT(stopping_signals); i++)
        signal(stopping_signals[i], SIG_IGN);
    return stopping;
}

/* Each sandbox takes five descriptors, and each request two. */
static void allow_all_descriptors(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static bool announce(const struct server *server, struct error *error)
{
    const struct listener *listener = &server->listener;
    const char *scheme = server->certificate ? "https" : "http";
    bool has_own_name = strcmp(listener->domain, DEFAULT_DOMAIN) != 0;
    CLEANUP(free_text)
    char *url = has_own_name ? xasprintf("%s://%s:%u", scheme, listener->domain, listener->port)
                             : xasprintf("%s://%s", scheme, listener->authority);

    printf("E2B_API_URL=%s\nE2B_SANDBOX_URL=%s\nE2B_API_KEY=%s\n", url, url, server->api_key);
    if (fflush(stdout) != 0)
        return fail_errno(error, "cannot write to stdout");
    return true;
}

static bool serve(struct service *service, struct error *error)
{
    if (!prepare_server(service, error))
        return false;
    if (!prepare_fleet(service, error))
        return false;

    sigset_t stopping = take_over_signals();
    allow_all_descriptors();
    if (!server_start(&service->server, error))
        return false;
    if (!announce(&service->server, error))
        return false;

    struct timespec tick = timespec_from_ns(TICK_NS);
    while (sigtimedwait(&stopping, NULL, &tick) < 0) {
        fleet_expire(&service->fleet);
        door_sweep(&service->server.door);
    }

    if (!fleet_close(&service->fleet))
        return fail(error, "some sandboxes could not be paused");
    return true;
}

int main(int argc, char **argv)
{
    signal(SIGPIPE, SIG_IGN);
    json_object_seed(0);

    struct service *service = xcalloc(1, sizeof *service);
    struct error error;
    bool has_served =
        command_parse(command_find("serve"), argv + MIN(argc, 2), &service->options, &error);
    if (has_served)
        has_served = serve(service, &error);
    if (!has_served)
        say("%s", error.text);

    /* The connections' threads still run, so nothing may be torn down under them. */
    _exit(has_served ? EXIT_SUCCESS : STATUS_REFUSED);
}
