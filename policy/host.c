#include "policy/host.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <string.h>

#define LABEL_MAX 63

static bool is_ipv4(const char *host)
{
    return inet_pton(AF_INET, host, &(struct in_addr){0}) == 1;
}

bool host_parse(const char *text, size_t size, char host[HOST_MAX + 1])
{
    if (size && text[size - 1] == '.')
        size--;
    if (size > HOST_MAX)
        return false;
    size_t label = 0;
    for (size_t i = 0; i < size; i++) {
        unsigned char c = (unsigned char)text[i];
        if (c == '.' ? label == 0 : !isalnum(c) && c != '-' && c != '_')
            return false;
        label = c == '.' ? 0 : label + 1;
        if (label > LABEL_MAX)
            return false;
        host[i] = (char)tolower(c);
    }
    host[size] = '\0';
    /* Resolvers and proxies read 2130706433, 0x7f.1 and 127.1 as addresses. */
    const char *last = host + size - label;
    bool numeric = strspn(last, "0123456789") == label || (last[0] == '0' && last[1] == 'x');
    return label && (!numeric || is_ipv4(host));
}

bool host_matches(const char *pattern, const char *host)
{
    if (pattern[0] != '*')
        return strcmp(pattern, host) == 0;
    size_t suffix = strlen(pattern + 1), size = strlen(host);
    return size > suffix && strcmp(host + size - suffix, pattern + 1) == 0;
}

/* 0 for anything but a port in its one plain form. */
static uint16_t port_parse(const char *text, size_t size)
{
    unsigned value = 0;
    for (size_t i = 0; i < size; i++) {
        value = value * 10 + (unsigned)(text[i] - '0');
        if (!isdigit((unsigned char)text[i]) || value == 0 || value > UINT16_MAX)
            return 0;
    }
    return (uint16_t)value;
}

uint16_t scheme_port(enum scheme scheme)
{
    return scheme == SCHEME_HTTPS ? 443 : scheme == SCHEME_HTTP ? 80 : 0;
}

bool authority_parse(const char *text, size_t size, struct endpoint *endpoint)
{
    const char *colon = memchr(text, ':', size);
    size_t host_size = colon ? (size_t)(colon - text) : size;
    endpoint->port =
        colon ? port_parse(colon + 1, size - host_size - 1) : scheme_port(endpoint->scheme);
    return endpoint->port && host_parse(text, host_size, endpoint->host);
}

static bool skip(const char **text, const char *prefix)
{
    if (strncasecmp(*text, prefix, strlen(prefix)) != 0)
        return false;
    *text += strlen(prefix);
    return true;
}

static bool is_guest_loopback(const char *host)
{
    return is_ipv4(host) ? strncmp(host, "127.", 4) == 0 || strncmp(host, "0.", 2) == 0
                         : strcmp(host, "localhost") == 0;
}

bool endpoint_parse(const char *text, bool tcp, struct endpoint *endpoint, struct error *error)
{
    const char *rest = text;
    endpoint->scheme = tcp ? SCHEME_TCP : skip(&rest, "https://") ? SCHEME_HTTPS : SCHEME_HTTP;
    if (endpoint->scheme == SCHEME_HTTP && !skip(&rest, "http://"))
        return fail(error, "'%s' must begin with https:// or http://", text);

    bool wildcard = skip(&rest, "*.");
    size_t size = tcp ? strlen(rest) : strcspn(rest, "/?#");
    if (rest[size] && strcmp(rest + size, "/") != 0)
        return fail(error, "'%s' has a path: paths belong in `read` and `write` rules", text);
    if (!authority_parse(rest, size, endpoint))
        return fail(error,
                    "'%s' needs %s, where HOST is an ASCII name or an IPv4 address (an "
                    "IPv6 one goes in `address`)",
                    text, tcp ? "HOST:PORT" : "HOST or HOST:PORT");
    if (!wildcard && is_guest_loopback(endpoint->host))
        return fail(error,
                    "'%s' is the task's own loopback: to reach the host's, choose a name "
                    "such as service.test and add `address: 127.0.0.1`",
                    text);
    if (wildcard) {
        size_t length = strlen(endpoint->host);
        if (length + 2 > HOST_MAX || is_ipv4(endpoint->host))
            return fail(error, "no name can match '%s'", text);
        memmove(endpoint->host + 2, endpoint->host, length + 1);
        memcpy(endpoint->host, "*.", 2);
    }
    return true;
}

bool endpoint_covers(const struct endpoint *outer, const struct endpoint *inner)
{
    return outer->port == inner->port && host_matches(outer->host, inner->host);
}
