/* Reaches a granted server, by an address that has been judged or through the proxy. */
#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/base64.h"
#include "base/clock.h"
#include "net/broker/broker.h"
#include "policy/target.h"

#define CONNECT_MS 10000               /* for the name, the connection and the handshake together */
#define ATTEMPT_NS (2 * NS_PER_SECOND) /* for one address, while there is another to try */

struct address_text {
    char text[INET6_ADDRSTRLEN];
};

static struct address_text address_format(const struct in6_addr *address)
{
    struct address_text out;
    bool mapped = IN6_IS_ADDR_V4MAPPED(address);
    inet_ntop(mapped ? AF_INET : AF_INET6, address->s6_addr + (mapped ? 12 : 0), out.text,
              sizeof out.text);
    return out;
}

bool proxy_parse(struct proxy *proxy, const char *url, struct error *error)
{
    static const char scheme[] = "http://";
    const char *rest = strncmp(url, scheme, strlen(scheme)) == 0 ? url + strlen(scheme) : "";
    const char *at = strrchr(rest, '@');
    buffer_append_text(&proxy->header, at ? "Proxy-Authorization: Basic " : "");
    if (at) {
        char *pair = xstrndup(rest, (size_t)(at - rest));
        base64_encode(&proxy->header, pair, percent_decode(pair, strlen(pair)));
        buffer_append_text(&proxy->header, "\r\n");
        free(pair);
        rest = at + 1;
    }
    size_t size = strcspn(rest, "/");
    proxy->endpoint.scheme = SCHEME_HTTP;
    if (strlen(rest) > size + 1 || !authority_parse(rest, size, &proxy->endpoint))
        return fail(error, "--proxy takes http://HOST:PORT or http://USER:PASSWORD@HOST:PORT");
    return true;
}

uint64_t upstream_timeout_ms(const struct connection *connection)
{
    uint64_t own = connection->route->grant->timeout_ms;
    return own ? own : TIMEOUT_DEFAULT_MS;
}

bool upstream_fail(struct connection *connection, const char *doing)
{
    const struct stream *upstream = &connection->upstream;
    if (connection->client_closed && !connection->committed)
        return give_up(connection, "the client went away");
    return connection_fail(connection, upstream->timed_out ? FAILURE_TIMEOUT : FAILURE_UPSTREAM,
                           "%s: %s", doing, upstream->problem);
}

void upstream_close(struct connection *connection, bool reset)
{
    struct stream *upstream = &connection->upstream;
    if (upstream->transport && reset)
        setsockopt(upstream->fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0},
                   sizeof(struct linger));
    stream_close(upstream);
}

/* Returns 0, or the cause. */
static int await_connection(struct fiber *self, int fd)
{
    while (!fd_is_ready(fd, POLLOUT))
        if (!fiber_wait(self, fd, POLLOUT))
            return errno;
    int cause = 0;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause});
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    return cause;
}

static bool dial(struct connection *connection, const struct addresses *addresses, uint16_t port)
{
    struct fiber *self = connection->main;
    uint64_t deadline = self->deadline;
    int cause = ECANCELED;
    size_t tried = 0;
    for (; tried < addresses->count && !self->cancelled; tried++) {
        if (tried + 1 < addresses->count)
            self->deadline = MIN(deadline, loop_now() + ATTEMPT_NS);
        int fd = socket_connect(SOCK_STREAM, &addresses->items[tried], port);
        cause = fd < 0 ? errno : await_connection(self, fd);
        self->deadline = deadline;
        BIO *transport = cause ? NULL : BIO_new_socket(fd, BIO_CLOSE);
        if (transport) {
            stream_open(&connection->upstream, transport, fd);
            return true;
        }
        if (fd >= 0)
            close(fd);
    }
    return connection_fail(connection, cause == ETIMEDOUT ? FAILURE_TIMEOUT : FAILURE_UPSTREAM,
                           "cannot connect to %s%s port %u: %s",
                           connection->broker->proxy.endpoint.port ? "the proxy at " : "",
                           address_format(&addresses->items[tried ? tried - 1 : 0]).text, port,
                           strerrordesc_np(cause));
}

/* Leaves `allowed` empty only where the proxy must resolve the name. */
static bool find_allowed(struct connection *connection, struct addresses *allowed)
{
    const struct route *route = connection->route;
    const struct address_range *range = route->grant->address ? &route->range : NULL;
    const char *host = connection->endpoint.host;
    bool by_proxy = connection->broker->proxy.endpoint.port && !range;
    struct addresses found = {0};
    struct error error;
    struct fiber *self = connection->main;
    uint64_t deadline = self->deadline;
    if (by_proxy)
        self->deadline = MIN(deadline, loop_now() + ATTEMPT_NS);
    if (range && range->single)
        addresses_add(&found, &range->base);
    else
        resolver_find(&connection->broker->resolver, self, host, &found, &error);
    self->deadline = deadline;
    if (!found.count)
        return by_proxy || give_up(connection, "%s", error.text);

    /* IPv4 comes first, because a broken IPv6 route tends to hang and not to fail. */
    for (int ipv4 = 1; ipv4 >= 0; ipv4--)
        for (size_t i = 0; i < found.count; i++)
            if (IN6_IS_ADDR_V4MAPPED(&found.items[i]) == ipv4 &&
                address_allowed(&found.items[i], range))
                addresses_add(allowed, &found.items[i]);
    struct address_text first = address_format(&found.items[0]);
    return allowed->count ||
           deny(connection,
                "%s is at %s, which is %s; to allow it, give the "
                "grant `address: %s`",
                host, first.text, range ? "outside the grant's range" : "not a public address",
                first.text);
}

static bool ask_proxy(struct connection *connection, const char *host)
{
    struct stream *upstream = &connection->upstream;
    char *target =
        xasprintf(strchr(host, ':') ? "[%s]:%u" : "%s:%u", host, connection->endpoint.port);
    struct buffer text = {0};
    buffer_printf(&text, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n%s\r\n", target, target,
                  connection->broker->proxy.header.data);
    struct head head;
    if (!stream_write(upstream, connection->main, text.data, text.size) ||
        !stream_read_head(upstream, connection->main, &text))
        upstream_fail(connection, "no answer from the proxy");
    else if (head_parse_response(&head, text.data, text.size, true))
        give_up(connection, "the proxy does not speak HTTP");
    else if (head.status[0] != '2')
        give_up(connection, "the proxy refused %s with status %s", target, head.status);
    /* These bytes would later pass for ones that TLS had vouched for. */
    else if (upstream->unread.size && connection->endpoint.scheme != SCHEME_TCP)
        give_up(connection, "the proxy sent more than its answer");
    buffer_free(&text);
    free(target);
    return !connection->failure;
}

static bool dial_proxy(struct connection *connection, const struct addresses *allowed)
{
    const struct broker *broker = connection->broker;
    struct addresses found = {0};
    struct error error;
    if (!resolver_find(&broker->resolver, connection->main, broker->proxy.endpoint.host, &found,
                       &error))
        return give_up(connection, "the proxy: %s", error.text);
    struct address_text pinned = address_format(&allowed->items[0]);
    return dial(connection, &found, broker->proxy.endpoint.port) &&
           ask_proxy(connection,
                     connection->route->grant->address ? pinned.text : connection->endpoint.host);
}

static bool start_tls(struct connection *connection)
{
    const char *host = connection->endpoint.host;
    SSL *tls = trust_connect(&connection->broker->trust, host, connection->route->grant->ca);
    if (stream_start_tls(&connection->upstream, connection->main, tls))
        return true;
    long verdict = tls ? SSL_get_verify_result(tls) : X509_V_OK;
    if (verdict == X509_V_OK)
        return upstream_fail(connection, "the TLS handshake with the server failed");
    return give_up(
        connection,
        "the certificate of %s is not trusted: %s (a private CA goes in the grant's `ca`)", host,
        X509_verify_cert_error_string(verdict));
}

bool upstream_open(struct connection *connection)
{
    fiber_set_timeout(connection->main, MIN(CONNECT_MS, upstream_timeout_ms(connection)));
    struct addresses allowed = {0};
    bool opened = find_allowed(connection, &allowed) &&
                  (connection->broker->proxy.endpoint.port
                       ? dial_proxy(connection, &allowed)
                       : dial(connection, &allowed, connection->endpoint.port)) &&
                  (connection->endpoint.scheme != SCHEME_HTTPS || start_tls(connection));
    connection->main->deadline = 0;
    if (!opened)
        upstream_close(connection, false);
    return opened;
}
