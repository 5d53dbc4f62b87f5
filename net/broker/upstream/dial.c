/*
 * A name is resolved once, each address is held against the grant, and only an address that has
 * passed is dialled. So a name server cannot give one answer to the check and another to the dial.
 */
#include "net/broker/upstream/dial.h"

#include <netinet/tcp.h>

#include "base/alloc.h"

#define TIMEOUT_DEFAULT_MS 60000
#define CONNECT_MS         10000 /* for the name, the connection and the handshake together */

void dialler_open(struct dialler *dialler, const struct network *network, const struct grant *grant)
{
    dialler->network = network;
    dialler->timeout_ms = grant->timeout_ms ? grant->timeout_ms : TIMEOUT_DEFAULT_MS;
    dialler->tls = (struct tls_client){.ca = grant->ca, .host_roots = network->roots.data};
    dialler->range = grant->range;
}

/* Both return 0, or the cause of the failure. */

static int await_connection(int fd)
{
    while (!fd_is_ready(fd, POLLOUT))
        if (!fiber_wait(fd, POLLOUT))
            return errno;

    int cause;
    socklen_t size = sizeof cause;
    if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &size) != 0)
        return errno;
    return cause;
}

static int connect_to(const struct in6_addr *address, uint16_t port, struct stream *stream)
{
    int fd = socket_connect(SOCK_STREAM, address, port);
    if (fd < 0)
        return errno;

    int cause = await_connection(fd);
    if (cause) {
        close_fd(&fd);
        return cause;
    }

    const int on = 1;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
    stream_open(stream, BIO_new_socket(fd, BIO_CLOSE), fd);
    return 0;
}

/* `whom` is "", or begins the description of the address. */
static bool connect_to_any(const struct addresses *addresses, uint16_t port, const char *whom,
                           struct stream *stream, struct failure *failure)
{
    struct fiber *self = fiber_self();
    const struct in6_addr *address = &addresses->items[0];
    int cause = ECANCELED;

    for (size_t i = 0; i < addresses->count && !self->cancelled; i++) {
        bool last = i + 1 == addresses->count;
        address = &addresses->items[i];

        uint64_t deadline = fiber_hurry(last ? CONNECT_MS : ATTEMPT_MS);
        cause = connect_to(address, port, stream);
        self->deadline = deadline;
        if (!cause)
            return true;
    }
    return give_up_for(cause, failure, "cannot connect to %s%s port %u: %s", whom,
                       address_format(address).text, port, strerrordesc_np(cause));
}

static void add_allowed(struct addresses *allowed, const struct addresses *found,
                        const struct address_range *range, bool ipv4)
{
    for (size_t i = 0; i < found->count; i++) {
        const struct in6_addr *address = &found->items[i];
        if (IN6_IS_ADDR_V4MAPPED(address) == ipv4 && address_allowed(address, range))
            addresses_add(allowed, address);
    }
}

/* Leaves `allowed` empty only where the proxy must resolve the name. */
static bool find_allowed(const struct dialler *dialler, const char *host, struct addresses *allowed,
                         struct failure *failure)
{
    const struct address_range *range = dialler->range;
    if (range && range->single) {
        addresses_add(allowed, &range->base);
        return true;
    }

    /* Behind a proxy, the host's own name servers may know nothing of the outside. */
    bool proxy_may_resolve = dialler->network->proxy.port && !range;
    struct addresses found = {0};
    uint64_t deadline = fiber_hurry(proxy_may_resolve ? ATTEMPT_MS : CONNECT_MS);
    const char *problem = resolver_find(dialler->network, host, &found);
    fiber_self()->deadline = deadline;

    if (problem && proxy_may_resolve)
        return true;
    if (problem)
        return give_up(failure, "cannot resolve %s: %s", host, problem);

    /* IPv4 comes first, because a broken IPv6 route tends to hang and not to fail. */
    add_allowed(allowed, &found, range, true);
    add_allowed(allowed, &found, range, false);
    if (allowed->count)
        return true;

    struct address_text first = address_format(&found.items[0]);
    const char *fault = range ? "outside the grant's range" : "not a public address";
    return deny(failure, "%s is at %s, which is %s; to allow it, give the grant `address: %s`",
                host, first.text, fault, first.text);
}

static bool connect_to_proxy(const struct network *network, struct stream *stream,
                             struct failure *failure)
{
    struct addresses found = {0};
    const char *problem = resolver_find(network, network->proxy.host, &found);
    if (problem)
        return give_up(failure, "the proxy: cannot resolve %s: %s", network->proxy.host, problem);

    return connect_to_any(&found, network->proxy.port, "the proxy at ", stream, failure);
}

/* RFC 9110 §9.3.6 */
static bool ask_proxy_for_tunnel(const struct network *network, const char *host, uint16_t port,
                                 struct stream *stream, struct failure *failure)
{
    bool ipv6 = strchr(host, ':');
    CLEANUP(free_text) char *target = xasprintf(ipv6 ? "[%s]:%u" : "%s:%u", host, port);
    CLEANUP(buffer_free) struct buffer text = {0};
    buffer_printf(&text, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n%s\r\n", target, target,
                  network->proxy_header.data);

    bool answered = stream_write(stream, (struct piece){text.data, text.size}, 0);
    if (answered)
        answered = stream_read_head(stream, &text);
    if (!answered)
        return give_up_for(stream->cause, failure, "no answer from the proxy: %s", stream->problem);

    struct head head;
    if (head_parse_response(&head, text.data, text.size, true))
        return give_up(failure, "the proxy does not speak HTTP");
    if (head.status[0] != '2')
        return give_up(failure, "the proxy refused %s with status %s", target, head.status);
    return true;
}

static bool connect_through_proxy(const struct dialler *dialler, const struct endpoint *endpoint,
                                  const struct addresses *allowed, struct stream *stream,
                                  struct failure *failure)
{
    if (!connect_to_proxy(dialler->network, stream, failure))
        return false;

    /* A grant with `address` must reach that address, whatever the proxy makes of the name. */
    struct address_text checked = address_format(&allowed->items[0]);
    const char *host = dialler->range ? checked.text : endpoint->host;
    if (!ask_proxy_for_tunnel(dialler->network, host, endpoint->port, stream, failure))
        return false;

    /* These bytes would later pass for ones that TLS had vouched for. */
    if (stream->unread.size && endpoint->scheme == SCHEME_HTTPS)
        return give_up(failure, "the proxy sent more than its answer");
    return true;
}

static bool connect_transport(const struct dialler *dialler, const struct endpoint *endpoint,
                              struct stream *stream, struct failure *failure)
{
    struct addresses allowed = {0};
    if (!find_allowed(dialler, endpoint->host, &allowed, failure))
        return false;

    if (dialler->network->proxy.port)
        return connect_through_proxy(dialler, endpoint, &allowed, stream, failure);
    return connect_to_any(&allowed, endpoint->port, "", stream, failure);
}

bool dial(struct dialler *dialler, const struct endpoint *endpoint, struct stream *stream,
          struct failure *failure)
{
    fiber_set_timeout(fiber_self(), MIN(CONNECT_MS, dialler->timeout_ms));
    bool opened = connect_transport(dialler, endpoint, stream, failure);
    if (opened && endpoint->scheme == SCHEME_HTTPS)
        opened = tls_connect(&dialler->tls, stream, endpoint->host, failure);
    fiber_self()->deadline = 0;

    if (!opened)
        stream_close(stream);
    return opened;
}

void hang_up(struct stream *stream)
{
    const struct linger at_once = {.l_onoff = 1};

    if (stream->transport)
        setsockopt(stream->fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    stream_close(stream);
}
