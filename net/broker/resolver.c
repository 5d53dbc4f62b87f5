#include "net/broker/resolver.h"

#include <arpa/nameser.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "policy/host.h"

#define SYSTEM_FILE_MAX (16 * MIB)
#define ROUNDS          3
#define ATTEMPT_NS      (2 * NS_PER_SECOND)

void read_system_file(const char *path, struct buffer *out)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        read_to_end(fd, out, SYSTEM_FILE_MAX);
        close(fd);
    }
    buffer_append(out, "", 0);
}

void resolver_open(struct resolver *resolver)
{
    read_system_file("/etc/hosts", &resolver->hosts);
    read_system_file("/etc/resolv.conf", &resolver->settings);
    char server[HOST_MAX + 1];
    if (!names_setting(resolver->settings.data, "nameserver", 0, server, sizeof server))
        buffer_append_text(&resolver->settings, "\nnameserver 127.0.0.1\n");
}

int socket_connect(int type, const struct in6_addr *address, uint16_t port)
{
    struct sockaddr_in6 ipv6 = {AF_INET6, htons(port), .sin6_addr = *address};
    struct sockaddr_in ipv4 = {AF_INET, htons(port), .sin_addr = {address->s6_addr32[3]}};
    bool mapped = IN6_IS_ADDR_V4MAPPED(address);
    int fd = socket(mapped ? AF_INET : AF_INET6, type | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -1;
    int result = mapped ? connect(fd, &ipv4, sizeof ipv4) : connect(fd, &ipv6, sizeof ipv6);
    if (result == 0 || errno == EINPROGRESS)
        return fd;
    close(fd);
    return -1;
}

/* Asks one server for both kinds of address. False if another server might know better. */
static bool ask(struct fiber *self, int fd, const char *name, struct addresses *found)
{
    struct buffer queries[2] = {0};
    uint16_t ids[2];
    bool sound = getrandom(ids, sizeof ids, 0) == sizeof ids;
    for (int i = 0; sound && i < 2; i++) {
        names_make_query(&queries[i], ids[i], name, i ? ns_t_aaaa : ns_t_a);
        sound = write(fd, queries[i].data, queries[i].size) > 0;
    }
    bool final = true;
    while (sound && (queries[0].size || queries[1].size) &&
           (sound = fiber_wait(self, fd, POLLIN))) {
        uint8_t reply[DNS_PACKET_MAX];
        ssize_t size = read(fd, reply, sizeof reply);
        sound = size >= 0 || errno == EAGAIN;
        for (int i = 0; size > 0 && i < 2; i++) {
            int code =
                queries[i].size ? names_read_reply(&queries[i], reply, (size_t)size, found) : -1;
            if (code >= 0)
                queries[i].size = 0;
            final &= code <= ns_r_noerror || code == ns_r_nxdomain;
        }
    }
    buffer_free(&queries[0]);
    buffer_free(&queries[1]);
    return found->count || (sound && final);
}

static bool setting(const struct resolver *resolver, const char *keyword, size_t index, char *word)
{
    return names_setting(resolver->settings.data, keyword, index, word, HOST_MAX + 1);
}

static bool ask_servers(const struct resolver *resolver, struct fiber *self, const char *name,
                        struct addresses *found)
{
    uint64_t deadline = self->deadline;
    bool answered = false;
    char text[HOST_MAX + 1];
    for (int round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; !answered && setting(resolver, "nameserver", i, text); i++) {
            struct in6_addr server;
            if (self->cancelled || loop_now() >= deadline || !address_parse(text, &server))
                continue;
            int fd = socket_connect(SOCK_DGRAM, &server, NS_DEFAULTPORT);
            self->deadline = MIN(deadline, loop_now() + ATTEMPT_NS);
            answered = fd >= 0 && ask(self, fd, name, found);
            close(fd);
        }
    }
    self->deadline = deadline;
    return answered;
}

bool resolver_find(const struct resolver *resolver, struct fiber *self, const char *name,
                   struct addresses *found, struct error *error)
{
    struct in6_addr literal;
    if (address_parse(name, &literal))
        addresses_add(found, &literal);
    else
        names_search_hosts(resolver->hosts.data, name, found);
    bool answered = found->count || ask_servers(resolver, self, name, found);

    char domain[HOST_MAX + 1], joined[2 * sizeof domain], full[HOST_MAX + 1];
    for (size_t i = 0; !found->count && setting(resolver, "search", i, domain); i++) {
        int size = snprintf(joined, sizeof joined, "%s.%s", name, domain);
        if (host_parse(joined, (size_t)size, full))
            ask_servers(resolver, self, full, found);
    }
    return found->count || fail(error, "cannot resolve %s: %s", name,
                                answered ? "there is no such name" : "no name server answered");
}
