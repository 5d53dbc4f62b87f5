#include "policy/host.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <string.h>

#include "base/alloc.h"

#define LABEL_MAX 63 /* RFC 1035 §2.3.4 */
#define WILDCARD  "*."

static bool is_ipv4(const char *host)
{
    struct in_addr unused;
    return inet_pton(AF_INET, host, &unused) == 1;
}

/* Resolvers and proxies read 2130706433, 0x7f.1 and 127.1 as addresses. */
static bool looks_numeric(const char *label)
{
    return !label[strspn(label, "0123456789")] || strncmp(label, "0x", 2) == 0;
}

bool host_parse(const char *text, size_t size, char host[HOST_MAX + 1])
{
    if (size && text[size - 1] == '.')
        size--;
    if (size > HOST_MAX)
        return false;

    size_t label_size = 0;
    for (size_t i = 0; i < size; i++) {
        unsigned char c = (unsigned char)text[i];
        if (c == '.' && label_size)
            label_size = 0;
        else if ((isalnum(c) || c == '-' || c == '_') && label_size < LABEL_MAX)
            label_size++;
        else
            return false;
        host[i] = (char)tolower(c);
    }
    host[size] = '\0';

    const char *last_label = host + size - label_size;
    return label_size && (!looks_numeric(last_label) || is_ipv4(host));
}

bool host_matches(const char *pattern, const char *host)
{
    if (pattern[0] != '*')
        return strcmp(pattern, host) == 0;

    /* The suffix begins with a dot, so it matches whole labels only. */
    const char *suffix = pattern + 1;
    size_t suffix_size = strlen(suffix);
    size_t size = strlen(host);
    return size > suffix_size && strcmp(host + size - suffix_size, suffix) == 0;
}

/* 0 for anything but a port in its one plain form. */
static uint16_t port_parse(const char *text, size_t size)
{
    unsigned value = 0;
    for (size_t i = 0; i < size; i++) {
        if (!isdigit((unsigned char)text[i]))
            return 0;
        value = value * 10 + (unsigned)(text[i] - '0');
        if (value == 0 || value > UINT16_MAX)
            return 0;
    }
    return (uint16_t)value;
}

uint16_t scheme_port(enum scheme scheme)
{
    static const uint16_t ports[] = {[SCHEME_TCP] = 0, [SCHEME_HTTP] = 80, [SCHEME_HTTPS] = 443};
    return ports[scheme];
}

bool authority_parse(const char *text, size_t size, struct endpoint *endpoint)
{
    const char *colon = memchr(text, ':', size);
    size_t host_size = size;
    endpoint->port = scheme_port(endpoint->scheme);
    if (colon) {
        host_size = (size_t)(colon - text);
        endpoint->port = port_parse(colon + 1, size - host_size - 1);
    }

    if (!endpoint->port)
        return false;
    return host_parse(text, host_size, endpoint->host);
}

char *authority_format(const struct endpoint *endpoint)
{
    if (endpoint->port == scheme_port(endpoint->scheme))
        return xstrdup(endpoint->host);
    return xasprintf("%s:%u", endpoint->host, endpoint->port);
}

/* Moves past the prefix, if the text has it. */
static bool skip(const char **text, const char *prefix)
{
    if (strncasecmp(*text, prefix, strlen(prefix)) != 0)
        return false;
    *text += strlen(prefix);
    return true;
}

static bool skip_scheme(const char **text, enum scheme *scheme)
{
    if (skip(text, "https://"))
        *scheme = SCHEME_HTTPS;
    else if (skip(text, "http://"))
        *scheme = SCHEME_HTTP;
    else
        return false;
    return true;
}

const char *url_parse(const char *url, struct endpoint *endpoint)
{
    if (!skip_scheme(&url, &endpoint->scheme))
        return NULL;

    size_t size = strcspn(url, "/?#");
    if (!authority_parse(url, size, endpoint))
        return NULL;
    return url + size;
}

static bool is_guest_loopback(const char *host)
{
    if (!is_ipv4(host))
        return strcmp(host, "localhost") == 0;
    return strncmp(host, "127.", 4) == 0 || strncmp(host, "0.", 2) == 0;
}

/* False if no name could match the result. */
static bool prepend_wildcard(char host[HOST_MAX + 1])
{
    size_t size = strlen(host);
    if (size + strlen(WILDCARD) > HOST_MAX || is_ipv4(host))
        return false;

    memmove(host + strlen(WILDCARD), host, size + 1);
    memcpy(host, WILDCARD, sizeof WILDCARD - 1);
    return true;
}

bool endpoint_parse(const char *text, bool tcp, struct endpoint *endpoint, struct error *error)
{
    const char *rest = text;
    endpoint->scheme = SCHEME_TCP;
    if (!tcp && !skip_scheme(&rest, &endpoint->scheme))
        return fail(error, "'%s' must begin with https:// or http://", text);

    bool wildcard = skip(&rest, WILDCARD);
    size_t size = tcp ? strlen(rest) : strcspn(rest, "/?#");
    if (rest[size] && strcmp(rest + size, "/") != 0)
        return fail(error, "'%s' has a path: paths belong in `read` and `write` rules", text);

    if (!authority_parse(rest, size, endpoint))
        return fail(error,
                    "'%s' needs %s, where HOST is an ASCII name or an IPv4 address (an "
                    "IPv6 one goes in `address`)",
                    text, tcp ? "HOST:PORT" : "HOST or HOST:PORT");

    if (wildcard && !prepend_wildcard(endpoint->host))
        return fail(error, "no name can match '%s'", text);
    if (is_guest_loopback(endpoint->host))
        return fail(error,
                    "'%s' is the task's own loopback: to reach the host's, choose a name "
                    "such as service.test and add `address: 127.0.0.1`",
                    text);
    return true;
}

bool endpoint_covers(const struct endpoint *outer, const struct endpoint *inner)
{
    return outer->port == inner->port && host_matches(outer->host, inner->host);
}
