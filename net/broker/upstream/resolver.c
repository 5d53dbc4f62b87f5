#include "net/broker/upstream/resolver.h"

#include <arpa/nameser.h> /* after base/macros.h, whose MIN and MAX it would clash with */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "net/fiber.h"

#define ROUNDS   3
#define NO_REPLY (-1)

struct query {
    struct buffer packet;
    int code; /* the reply's RCODE, or NO_REPLY */
};

int socket_connect(int type, const struct in6_addr *address, uint16_t port)
{
    struct sockaddr_in ipv4 = {AF_INET, htons(port), .sin_addr = {address->s6_addr32[3]}};
    struct sockaddr_in6 ipv6 = {AF_INET6, htons(port), .sin6_addr = *address};
    bool is_ipv4 = IN6_IS_ADDR_V4MAPPED(address);

    int fd = socket(is_ipv4 ? AF_INET : AF_INET6, type | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -1;

    int result = is_ipv4 ? connect(fd, &ipv4, sizeof ipv4) : connect(fd, &ipv6, sizeof ipv6);
    if (result != 0 && errno != EINPROGRESS)
        close_fd(&fd);
    return fd;
}

static void query_free(struct query *query)
{
    buffer_free(&query->packet);
}

static bool send_query(int fd, struct query *query, const char *name, uint16_t type)
{
    query->code = NO_REPLY;
    names_make_query(&query->packet, name, type);
    return write(fd, query->packet.data, query->packet.size) >= 0;
}

static void offer_reply(struct query *query, const uint8_t *reply, size_t size,
                        struct addresses *found)
{
    if (query->code == NO_REPLY)
        query->code = names_read_reply(&query->packet, reply, size, found);
}

static bool is_settled(const struct query *query)
{
    return query->code == ns_r_noerror || query->code == ns_r_nxdomain;
}

/* Asks one server for both kinds of address. False if another server might know better. */
static bool ask(const struct in6_addr *server, const char *name, struct addresses *found)
{
    CLEANUP(close_fd) int fd = socket_connect(SOCK_DGRAM, server, NS_DEFAULTPORT);
    CLEANUP(query_free) struct query ipv4 = {0}, ipv6 = {0};
    if (fd < 0)
        return false;
    if (!send_query(fd, &ipv4, name, ns_t_a))
        return false;
    if (!send_query(fd, &ipv6, name, ns_t_aaaa))
        return false;

    while (ipv4.code == NO_REPLY || ipv6.code == NO_REPLY) {
        if (!fiber_wait(fd, POLLIN))
            break;

        uint8_t reply[DNS_PACKET_MAX];
        ssize_t size = read(fd, reply, sizeof reply);
        if (size < 0 && errno != EAGAIN)
            break;
        if (size > 0) {
            offer_reply(&ipv4, reply, (size_t)size, found);
            offer_reply(&ipv6, reply, (size_t)size, found);
        }
    }
    return found->count || (is_settled(&ipv4) && is_settled(&ipv6));
}

static bool ask_briefly(const char *server_text, const char *name, struct addresses *found)
{
    struct fiber *self = fiber_self();
    struct in6_addr server;
    if (self->cancelled || loop_now() >= self->deadline || !address_parse(server_text, &server))
        return false;

    uint64_t deadline = fiber_hurry(ATTEMPT_MS);
    bool answered = ask(&server, name, found);
    self->deadline = deadline;
    return answered;
}

static bool ask_servers(const char *settings, const char *name, struct addresses *found)
{
    char server[HOST_MAX + 1];
    for (int round = 0; round < ROUNDS; round++)
        for (size_t i = 0; names_setting(settings, "nameserver", i, server); i++)
            if (ask_briefly(server, name, found))
                return true;
    return false;
}

static void ask_in_search_domains(const char *settings, const char *name, struct addresses *found)
{
    char domain[HOST_MAX + 1], full[HOST_MAX + 1];
    for (size_t i = 0; !found->count && names_setting(settings, "search", i, domain); i++) {
        CLEANUP(free_text) char *joined = xasprintf("%s.%s", name, domain);
        if (host_parse(joined, strlen(joined), full))
            ask_servers(settings, full, found);
    }
}

const char *resolver_find(const struct network *network, const char *name, struct addresses *found)
{
    struct in6_addr literal;
    if (address_parse(name, &literal))
        addresses_add(found, &literal);
    else
        names_search_hosts(network->hosts.data, name, found);
    if (found->count)
        return NULL;

    bool answered = ask_servers(network->resolv.data, name, found);
    ask_in_search_domains(network->resolv.data, name, found);
    if (found->count)
        return NULL;
    return answered ? "there is no such name" : "no name server answered";
}
