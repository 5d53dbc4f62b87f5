/*
 * cordon-broker: reads its orders and the host's files, enters its jail, and serves. No fiber runs,
 * and so no byte of the guest's or a server's is read, until service_run has entered the jail.
 * broker.h says how the rest fits together.
 */
#include <fcntl.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "net/broker/accept.h"
#include "net/broker/enforce.h"
#include "net/broker/orders.h"
#include "net/service.h"
#include "policy/target.h"

/* Any sooner, and readying TLS would take a core from the guest's boot. */
#define PREPARE_AFTER_MS 8

static const struct jail_rule rules[] = {
    SERVICE_JAIL_RULES, JAIL_ALLOW(read),       /* servers and DNS */
    JAIL_ALLOW(write),                          /* the same */
    JAIL_ALLOW_IF(socket, 0, AF_INET),          /* the same, but no local socket of the host's */
    JAIL_ALLOW_IF(socket, 0, AF_INET6),         /* the same */
    JAIL_ALLOW(connect),                        /* the same */
    JAIL_ALLOW(shutdown),                       /* half-close */
    JAIL_ALLOW_IF(getsockopt, 2, SO_ERROR),     /* how a connect ended */
    JAIL_ALLOW_IF(setsockopt, 2, TCP_NODELAY),  /* requests are written whole */
    JAIL_ALLOW_IF(setsockopt, 2, SO_KEEPALIVE), /* finds a dead server */
    JAIL_ALLOW_IF(setsockopt, 2, SO_LINGER),    /* a reset */
    JAIL_REFUSE(setsockopt, EPERM),             /* OpenSSL offers the kernel its TLS */
    JAIL_ALLOW_IF(fcntl, 1, F_SETFL),           /* a client's channel must not block */
    JAIL_ALLOW(accept4), /* on the launcher's sockets: it can neither bind nor listen */
    /* A channel for each client. A datagram pair could be aimed at any socket of the host's. */
    JAIL_ALLOW_IF(socketpair, 1, SOCK_SEQPACKET | SOCK_NONBLOCK),
    JAIL_ALLOW(memfd_create),             /* a held body, for the approver */
    JAIL_ALLOW(pwrite64),                 /* the same */
    JAIL_ALLOW_IF(fcntl, 1, F_ADD_SEALS), /* the same */
};

#define SYSTEM_FILE_MAX (16 * MIB)

/* A file that cannot be read is empty. */
static void read_system_file(const char *path, struct buffer *out)
{
    read_path(path, out, SYSTEM_FILE_MAX);
    buffer_append(out, "", 0);
}

static void network_read_files(struct network *network)
{
    static const char *const bundles[] = {
        "/etc/ssl/certs/ca-certificates.crt", /* Debian, Alpine, Arch */
        "/etc/pki/tls/certs/ca-bundle.crt",   /* Fedora */
        "/etc/ssl/ca-bundle.pem",             /* SUSE */
        "/etc/ssl/cert.pem",
    };
    for (size_t i = 0; i < ARRAY_COUNT(bundles) && !network->roots.size; i++)
        read_system_file(bundles[i], &network->roots);

    read_system_file("/etc/hosts", &network->hosts);
    read_system_file("/etc/resolv.conf", &network->resolv);

    /* libc has the same default. */
    char first[HOST_MAX + 1];
    if (!names_setting(network->resolv.data, "nameserver", 0, first))
        buffer_append_text(&network->resolv, "\nnameserver 127.0.0.1\n");
}

static void set_proxy_login(struct network *network, const char *login, size_t size)
{
    CLEANUP(free_text) char *pair = xstrndup(login, size);
    size_t pair_size = percent_decode(pair, size);

    buffer_append_text(&network->proxy_header, "Proxy-Authorization: Basic ");
    base64_encode(&network->proxy_header, pair, pair_size);
    buffer_append_text(&network->proxy_header, "\r\n");
    explicit_bzero(pair, size);
}

/* Takes the value of --proxy. */
static bool network_set_proxy(struct network *network, const char *url, struct error *error)
{
    static const char scheme[] = "http://";
    static const char usage[] = "--proxy takes http://HOST:PORT or http://USER:PASSWORD@HOST:PORT";
    if (strncmp(url, scheme, strlen(scheme)) != 0)
        return fail(error, usage);
    const char *rest = url + strlen(scheme);

    buffer_append_text(&network->proxy_header, "");
    const char *login_end = strrchr(rest, '@');
    if (login_end) {
        set_proxy_login(network, rest, (size_t)(login_end - rest));
        rest = login_end + 1;
    }

    size_t size = strcspn(rest, "/");
    if (strlen(rest) > size + 1)
        return fail(error, usage);

    network->proxy.scheme = SCHEME_HTTP;
    if (!authority_parse(rest, size, &network->proxy))
        return fail(error, usage);
    return true;
}

static bool load_table(struct table *table, int file, struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    if (lseek(file, 0, SEEK_SET) != 0)
        return fail_errno(error, "cannot read the capability table");
    if (!read_to_end(file, &text, TABLE_SIZE_MAX))
        return fail_errno(error, "cannot read the capability table");
    close(file);

    return table_decode(text.data, text.size, table, error);
}

static bool load_allowance(struct broker *broker, const json_t *start, struct error *error)
{
    if (!allowance_init(&broker->allowance, &broker->table, json_object_get(start, "state")))
        return fail(error, "the saved state of the network grants does not fit this image");

    broker->allowance.revoked |= (uint64_t)json_get_integer(start, "without");
    return true;
}

static bool load_identity(struct identity *identity, const json_t *start, struct error *error)
{
    identity->task = json_get_text(start, "task");
    identity->image = json_get_text(start, "image");
    identity->checkpoint = json_get_text(start, "checkpoint");

    if (!json_get_text(start, "identity_key"))
        return true;

    /* It signs for all of the user's tasks. Only the signer is to keep it. */
    CLEANUP(key_wipe) struct key key;
    if (!service_read_key(start, "identity_key", &key))
        return fail(error, "the launcher sent a malformed identity key");

    return signer_open(&identity->signer, &key, error);
}

static bool load(struct broker *broker, const json_t *start, int table_file, struct error *error)
{
    broker->planning = json_is_true(json_object_get(start, "planning"));

    network_read_files(&broker->network);
    const char *proxy = json_get_text(start, "proxy");
    if (proxy && !network_set_proxy(&broker->network, proxy, error))
        return false;

    if (!load_table(&broker->table, table_file, error))
        return false;
    broker_open_routes(broker);

    if (!load_allowance(broker, start, error))
        return false;
    return load_identity(&broker->identity, start, error);
}

/* If it fails, the first handshake tries again, and reports that. */
static void prepare_tls(void *argument)
{
    struct route *route = argument;
    tls_prepare(&route->dialler.tls);
}

/* A task that was resumed has used some of its time already. */
static void start_timers(struct broker *broker, const json_t *start)
{
    uint64_t elapsed_ms = (uint64_t)json_get_integer(json_object_get(start, "state"), "elapsed_ms");
    broker->started = loop_now() - elapsed_ms * NS_PER_MS;

    for (size_t i = 0; i < broker->table.grant_count; i++) {
        struct route *route = &broker->routes[i];
        if (!route->grant)
            continue;

        uint64_t expires_ms = route->grant->expires_ms;
        if (expires_ms)
            fiber_start_after(expires_ms - MIN(elapsed_ms, expires_ms), enforce_expiry, route);
        if (route->grant->server.scheme == SCHEME_HTTPS)
            fiber_start_after(PREPARE_AFTER_MS, prepare_tls, route);
    }
}

int main(void)
{
    int table_file = -1;
    const json_t *start = service_start(&table_file);

    struct broker *broker = xcalloc(1, sizeof *broker);
    struct error error;
    if (!load(broker, start, table_file, &error))
        service_fail(error.text);

    fiber_start(orders_serve, broker, NULL);
    start_timers(broker, start);
    fiber_start(accept_connections, broker, NULL);

    const struct jail jail = {rules, ARRAY_COUNT(rules), .connects = true};
    service_run(&jail);
}
