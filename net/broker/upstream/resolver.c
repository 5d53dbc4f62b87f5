/*
 * A stub resolver for fibers. libc's opens files, loads modules and blocks, none of which the
 * broker may do.
 */
#include "net/broker/broker.h"

#include <arpa/nameser.h> /* after base/macros.h, whose MIN and MAX it would clash with */
#include <unistd.h>

#define ROUNDS 3

int socket_connect(int type, const struct in6_addr *address, uint16_t port)
{
    struct sockaddr_in6 ipv6 = {AF_INET6, htons(port), .sin6_addr = *address};
    struct sockaddr_in ipv4 = {AF_INET, htons(port), .sin_addr = {address->s6_addr32[3]}};
    bool mapped = IN6_IS_ADDR_V4MAPPED(address);
    int fd = socket(mapped ? AF_INET : AF_INET6, type | SOCK_NONBLOCK, 0);
    if (fd >= 0 &&
        (mapped ? connect(fd, &ipv4, sizeof ipv4) : connect(fd, &ipv6, sizeof ipv6)) != 0 &&
        errno != EINPROGRESS)
        close_fd(&fd);
    return fd;
}

/* Asks one server for both kinds of address. False if another server might know better. */
static bool ask(const struct in6_addr *server, const char *name, struct addresses *found)
{
    CLEANUP(close_fd) int fd = socket_connect(SOCK_DGRAM, server, NS_DEFAULTPORT);
    CLEANUP(buffer_free) struct buffer ipv4 = {0}, ipv6 = {0};
    names_make_query(&ipv4, name, ns_t_a);
    names_make_query(&ipv6, name, ns_t_aaaa);
    if (fd < 0 || write(fd, ipv4.data, ipv4.size) < 0 || write(fd, ipv6.data, ipv6.size) < 0)
        return false;
    int codes[2] = {-1, -1};
    while ((codes[0] < 0 || codes[1] < 0) && fiber_wait(fd, POLLIN)) {
        uint8_t reply[DNS_PACKET_MAX];
        ssize_t size = read(fd, reply, sizeof reply);
        if (size < 0 && errno != EAGAIN)
            break;
        for (int i = 0; size > 0 && i < 2; i++)
            if (codes[i] < 0)
                codes[i] = names_read_reply(i ? &ipv6 : &ipv4, reply, (size_t)size, found);
    }
    return found->count || ((codes[0] == ns_r_noerror || codes[0] == ns_r_nxdomain) &&
                            (codes[1] == ns_r_noerror || codes[1] == ns_r_nxdomain));
}

static bool ask_servers(const char *settings, const char *name, struct addresses *found)
{
    struct fiber *self = fiber_self();
    bool answered = false;
    char text[HOST_MAX + 1];
    struct in6_addr server;
    for (int round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; !answered && names_setting(settings, "nameserver", i, text); i++) {
            uint64_t deadline = fiber_hurry(ATTEMPT_MS);
            answered = !self->cancelled && loop_now() < deadline && address_parse(text, &server) &&
                       ask(&server, name, found);
            self->deadline = deadline;
        }
    }
    return answered;
}

const char *resolver_find(const struct broker *broker, const char *name, struct addresses *found)
{
    if (address_parse(name, found->items))
        found->count = 1;
    else
        names_search_hosts(broker->hosts.data, name, found);
    const char *settings = broker->resolv.data;
    bool answered = found->count || ask_servers(settings, name, found);

    char domain[HOST_MAX + 1], full[HOST_MAX + 1];
    for (size_t i = 0; !found->count && names_setting(settings, "search", i, domain); i++) {
        CLEANUP(free_text) char *joined = xasprintf("%s.%s", name, domain);
        if (host_parse(joined, strlen(joined), full))
            ask_servers(settings, full, found);
    }
    return found->count ? NULL : answered ? "there is no such name" : "no name server answered";
}
