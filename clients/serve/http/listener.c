#include "clients/serve/http/listener.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "base/alloc.h"

#define LABEL_MAX 63

static bool is_port(const char *text)
{
    size_t digits = strspn(text, "0123456789");
    return digits > 0 && digits <= 5 && text[digits] == '\0' &&
           strtoul(text, NULL, 10) <= UINT16_MAX;
}

/* The host of HOST[:PORT], in lower case and without brackets. *port is "" if there is none. */
static char *split_authority(const char *authority, const char **port)
{
    const char *closing = authority[0] == '[' ? strchr(authority, ']') : NULL;
    const char *start = closing ? authority + 1 : authority;
    const char *end = closing ? closing : strchrnul(authority, ':');

    *port = closing ? end + 1 : end;
    if (**port == ':')
        ++*port;

    char *host = xstrndup(start, (size_t)(end - start));
    for (char *letter = host; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return host;
}

static bool describe(struct listener *listener, struct error *error)
{
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof address;
    char host[NI_MAXHOST], port[NI_MAXSERV];
    if (getsockname(listener->socket, (struct sockaddr *)&address, &size) != 0)
        return fail_errno(error, "cannot tell where the server listens");
    if (getnameinfo((struct sockaddr *)&address, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return fail(error, "cannot tell where the server listens");

    listener->port = (unsigned)strtoul(port, NULL, 10);
    listener->is_loopback = strncmp(host, "127.", 4) == 0 || strcmp(host, "::1") == 0;
    if (address.ss_family == AF_INET6)
        listener->authority = xasprintf("[%s]:%s", host, port);
    else
        listener->authority = xasprintf("%s:%s", host, port);
    return true;
}

static bool bind_to(struct listener *listener, const struct addrinfo *address)
{
    listener->socket = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener->socket < 0)
        return false;

    setsockopt(listener->socket, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    return bind(listener->socket, address->ai_addr, address->ai_addrlen) == 0;
}

bool listener_bind(struct listener *listener, const char *place, struct error *error)
{
    const char *port = place;
    CLEANUP(free_text)
    char *host = is_port(place) ? xstrdup("127.0.0.1") : split_authority(place, &port);

    struct addrinfo *address;
    struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
                             .ai_socktype = SOCK_STREAM};
    const char *numeric = strcmp(host, "localhost") == 0 ? "127.0.0.1" : host;
    if (!is_port(port) || getaddrinfo(numeric, port, &hints, &address) != 0)
        return fail(error, "--listen %s: write an address and a port, such as 127.0.0.1:8249",
                    place);

    bool is_bound = bind_to(listener, address);
    if (!is_bound)
        error_set(error, true, "cannot listen on %s", place);
    freeaddrinfo(address);
    return is_bound && describe(listener, error);
}

bool listener_start(const struct listener *listener, struct error *error)
{
    if (listen(listener->socket, SOMAXCONN) != 0)
        return fail_errno(error, "cannot listen on %s", listener->authority);
    return true;
}

/* A web page can rebind its own name to this address, but it cannot come by a bare address. */
enum host_kind listener_judge_host(const char *domain, const char *host, char label[64])
{
    if (!host)
        return HOST_FOREIGN;

    const char *port;
    CLEANUP(free_text) char *name = split_authority(host, &port);
    if (*port && !is_port(port))
        return HOST_FOREIGN;

    struct in6_addr address;
    if (inet_pton(AF_INET, name, &address) == 1 || inet_pton(AF_INET6, name, &address) == 1)
        return HOST_SERVER;
    if (strcmp(name, "localhost") == 0 || strcasecmp(name, domain) == 0)
        return HOST_SERVER;

    size_t length = strcspn(name, ".");
    if (length > LABEL_MAX || name[length] != '.' || strcasecmp(name + length + 1, domain) != 0)
        return HOST_FOREIGN;

    memcpy(label, name, length);
    label[length] = '\0';
    return HOST_SANDBOX;
}
