/* Reaches a granted server, by an address that has been judged or through the proxy. */
#include <arpa/inet.h>
#include <netinet/tcp.h>

#include "net/broker/broker.h"

#define CONNECT_MS 10000 /* for the name, the connection and the handshake together */

/* `room` has INET6_ADDRSTRLEN bytes. */
static const char *address_format(const struct in6_addr *address, char *room)
{
    bool mapped = IN6_IS_ADDR_V4MAPPED(address);
    return inet_ntop(mapped ? AF_INET : AF_INET6, address->s6_addr + (mapped ? 12 : 0), room,
                     INET6_ADDRSTRLEN);
}

static enum failure failure_for(int cause)
{
    return cause == ETIMEDOUT ? FAILURE_TIMEOUT : FAILURE_UPSTREAM;
}

bool upstream_fail(struct request *request, const char *doing)
{
    if (request->connection->client_closed && !request->committed)
        return give_up(request, "the client went away");
    return request_fail(request, failure_for(request->upstream->cause), "%s: %s", doing,
                        request->upstream->problem);
}

void upstream_close(struct stream *upstream, bool reset)
{
    struct linger at_once = {.l_onoff = 1};
    if (upstream->transport && reset)
        setsockopt(upstream->fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    stream_close(upstream);
}

/* Returns 0, or the cause. */
static int await_connection(int fd)
{
    while (!fd_is_ready(fd, POLLOUT))
        if (!fiber_wait(fd, POLLOUT))
            return errno;
    int cause = 0;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause});
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    return cause;
}

static bool dial(struct request *request, const struct addresses *addresses, uint16_t port)
{
    const struct in6_addr *address = addresses->items;
    int cause = ECANCELED;
    for (size_t i = 0; cause && i < addresses->count && !request->main->cancelled; i++) {
        uint64_t deadline = fiber_hurry(i + 1 < addresses->count ? ATTEMPT_MS : CONNECT_MS);
        address = &addresses->items[i];
        int fd = socket_connect(SOCK_STREAM, address, port);
        cause = fd < 0 ? errno : await_connection(fd);
        request->main->deadline = deadline;
        if (cause)
            close_fd(&fd);
        else
            stream_open(request->upstream, BIO_new_socket(fd, BIO_CLOSE), fd);
    }
    char room[INET6_ADDRSTRLEN];
    return !cause || request_fail(request, failure_for(cause), "cannot connect to %s%s port %u: %s",
                                  request->broker->proxy.port ? "the proxy at " : "",
                                  address_format(address, room), port, strerrordesc_np(cause));
}

/* Leaves `allowed` empty only where the proxy must resolve the name. */
static bool find_allowed(struct request *request, struct addresses *allowed)
{
    const struct route *route = request->route;
    const struct address_range *range = route->grant->address ? &route->range : NULL;
    const char *host = request->connection->endpoint.host, *problem = NULL;
    bool by_proxy = request->broker->proxy.port && !range;
    struct addresses found = {0};
    uint64_t deadline = fiber_hurry(by_proxy ? ATTEMPT_MS : CONNECT_MS);
    if (range && range->single)
        addresses_add(&found, &range->base);
    else
        problem = resolver_find(request->broker, host, &found);
    request->main->deadline = deadline;
    if (problem)
        return by_proxy || give_up(request, "cannot resolve %s: %s", host, problem);

    /* IPv4 comes first, because a broken IPv6 route tends to hang and not to fail. */
    for (int ipv4 = 1; ipv4 >= 0; ipv4--)
        for (size_t i = 0; i < found.count; i++)
            if (IN6_IS_ADDR_V4MAPPED(&found.items[i]) == ipv4 &&
                address_allowed(&found.items[i], range))
                addresses_add(allowed, &found.items[i]);
    const char *first = address_format(found.items, (char[INET6_ADDRSTRLEN]){0});
    return allowed->count ||
           deny(request, "%s is at %s, which is %s; to allow it, give the grant `address: %s`",
                host, first, range ? "outside the grant's range" : "not a public address", first);
}

static bool dial_proxy(struct request *request, const struct addresses *allowed)
{
    const struct endpoint *proxy = &request->broker->proxy, *goal = &request->connection->endpoint;
    struct addresses found = {0};
    const char *problem = resolver_find(request->broker, proxy->host, &found);
    if (problem)
        return give_up(request, "the proxy: cannot resolve %s: %s", proxy->host, problem);
    if (!dial(request, &found, proxy->port))
        return false;

    char room[INET6_ADDRSTRLEN];
    const char *host =
        request->route->grant->address ? address_format(allowed->items, room) : goal->host;
    CLEANUP(buffer_free) struct buffer target = {0}, text = {0};
    buffer_printf(&target, strchr(host, ':') ? "[%s]:%u" : "%s:%u", host, goal->port);
    buffer_printf(&text, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n%s\r\n", target.data, target.data,
                  request->broker->proxy_header.data);
    struct head head;
    if (!stream_write(request->upstream, (struct piece){text.data, text.size}, 0) ||
        !stream_read_head(request->upstream, &text))
        return upstream_fail(request, "no answer from the proxy");
    if (head_parse_response(&head, text.data, text.size, true))
        return give_up(request, "the proxy does not speak HTTP");
    if (head.status[0] != '2')
        return give_up(request, "the proxy refused %s with status %s", target.data, head.status);
    /* These bytes would later pass for ones that TLS had vouched for. */
    if (request->upstream->unread.size && goal->scheme != SCHEME_TCP)
        return give_up(request, "the proxy sent more than its answer");
    return !request->failure;
}

bool upstream_open(struct request *request)
{
    const struct endpoint *goal = &request->connection->endpoint;
    fiber_set_timeout(request->main, MIN(CONNECT_MS, request->route->timeout_ms));
    struct addresses allowed = {0};
    bool opened = find_allowed(request, &allowed) &&
                  (request->broker->proxy.port ? dial_proxy(request, &allowed)
                                               : dial(request, &allowed, goal->port)) &&
                  (goal->scheme != SCHEME_HTTPS || tls_connect(request));
    request->main->deadline = 0;
    if (!opened)
        upstream_close(request->upstream, false);
    return opened;
}
