/* cordon-broker: reads its orders and the host's files, enters its jail, and serves. */
#include <fcntl.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "net/broker/broker.h"
#include "policy/target.h"

#define SYSTEM_FILE_MAX    (16 * MIB)
#define TIMEOUT_DEFAULT_MS 60000
/* Any sooner, and readying TLS would take a core from the guest's boot. Few clients are as quick.
 */
#define PREPARE_AFTER_MS 8

static const struct jail_rule rules[] = {
    SERVICE_JAIL_RULES,
    JAIL_ALLOW(read),                           /* servers and DNS */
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
    JAIL_ALLOW(memfd_create),                   /* a held body, for the approver */
    JAIL_ALLOW(pwrite64),                       /* the same */
    JAIL_ALLOW_IF(fcntl, 1, F_ADD_SEALS),       /* the same */
};

/* A file that cannot be read is empty. */
static void read_system_file(const char *path, struct buffer *out)
{
    read_path(path, out, SYSTEM_FILE_MAX);
    buffer_append(out, "", 0);
}

static void read_system_files(struct broker *broker)
{
    static const char *const bundles[] = {
        "/etc/ssl/certs/ca-certificates.crt", /* Debian, Alpine, Arch */
        "/etc/pki/tls/certs/ca-bundle.crt",   /* Fedora */
        "/etc/ssl/ca-bundle.pem",             /* SUSE */
        "/etc/ssl/cert.pem",
    };
    for (size_t i = 0; i < ARRAY_COUNT(bundles) && !broker->roots.size; i++)
        read_system_file(bundles[i], &broker->roots);
    read_system_file("/etc/hosts", &broker->hosts);
    read_system_file("/etc/resolv.conf", &broker->resolv);
    if (!names_setting(broker->resolv.data, "nameserver", 0, (char[HOST_MAX + 1]){0}))
        buffer_append_text(&broker->resolv, "\nnameserver 127.0.0.1\n");
}

/* The launcher has checked the table already. */
static bool load_table(struct broker *broker, int file, struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    if (lseek(file, 0, SEEK_SET) != 0 || !read_to_end(file, &text, TABLE_SIZE_MAX))
        return fail_errno(error, "cannot read the capability table");
    close(file);
    uint64_t elapsed_ms =
        (uint64_t)json_get_integer(json_object_get(broker->start, "state"), "elapsed_ms");
    broker->started = loop_now() - elapsed_ms * NS_PER_MS;
    bool ok = table_decode(text.data, text.size, &broker->table, error);
    for (size_t i = 0; ok && i < broker->table.grant_count; i++) {
        const struct grant *grant = &broker->table.grants[i];
        struct route *route = &broker->routes[i];
        if (!grant_is_network(grant))
            continue;
        *route = (struct route){grant, .timeout_ms = grant->timeout_ms ?: TIMEOUT_DEFAULT_MS,
                                .needles = json_object(), .broker = broker};
        ok = endpoint_parse(grant->endpoint, grant->kind == GRANT_TCP, &route->endpoint, error) &&
             (!grant->address || address_range_parse(grant->address, &route->range, error));
        if (route->endpoint.scheme == SCHEME_HTTPS)
            fiber_start_after(PREPARE_AFTER_MS, tls_prepare, route);
        if (grant->expires_ms)
            fiber_start_after(grant->expires_ms - MIN(elapsed_ms, grant->expires_ms), route_expire,
                              route);
    }
    return ok;
}

static bool load_allowance(struct broker *broker, struct error *error)
{
    const json_t *state = json_object_get(broker->start, "state");
    const json_t *without = json_object_get(broker->start, "without");
    if (!allowance_init(&broker->allowance, &broker->table, state))
        return fail(error, "the saved state of the network grants does not fit this image");
    for (size_t i = 0; i < json_array_size(without); i++) {
        const char *name = json_string_value(json_array_get(without, i));
        const struct grant *grant = table_grant(&broker->table, name);
        broker->allowance.revoked |= grant ? grant_bit(&broker->table, grant) : 0;
    }
    return true;
}

static bool load_proxy(struct broker *broker, const char *url, struct error *error)
{
    static const char scheme[] = "http://";
    const char *rest = strncmp(url, scheme, strlen(scheme)) == 0 ? url + strlen(scheme) : "";
    const char *at = strrchr(rest, '@');
    buffer_append_text(&broker->proxy_header, at ? "Proxy-Authorization: Basic " : "");
    if (at) {
        CLEANUP(free_text) char *pair = xstrndup(rest, (size_t)(at - rest));
        base64_encode(&broker->proxy_header, pair, percent_decode(pair, strlen(pair)));
        buffer_append_text(&broker->proxy_header, "\r\n");
        rest = at + 1;
    }
    size_t size = strcspn(rest, "/");
    broker->proxy.scheme = SCHEME_HTTP;
    return (strlen(rest) <= size + 1 && authority_parse(rest, size, &broker->proxy)) ||
           fail(error, "--proxy takes http://HOST:PORT or http://USER:PASSWORD@HOST:PORT");
}

int main(void)
{
    struct broker *broker = xcalloc(1, sizeof *broker);
    int table = -1;
    broker->start = service_start(&table);
    fiber_start(control_serve, broker, NULL);
    read_system_files(broker);
    const char *proxy = json_get_text(broker->start, "proxy");
    struct key key;
    struct error error;
    if (!load_table(broker, table, &error) || !load_allowance(broker, &error) ||
        (proxy && !load_proxy(broker, proxy, &error)) ||
        (service_read_key(broker->start, "identity_key", &key) &&
         !signer_open(&broker->identity, &key, &error)))
        service_fail(error.text);
    fiber_start(connection_accept, broker, NULL);
    service_run(&(struct jail){rules, ARRAY_COUNT(rules), .connects = true});
}
