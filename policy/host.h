/* Host names, and the endpoints that grants name. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

#define HOST_MAX 253

enum scheme {
    SCHEME_TCP,
    SCHEME_HTTP,
    SCHEME_HTTPS
};

struct endpoint {
    enum scheme scheme;
    char host[HOST_MAX + 1]; /* lower case, with no final dot. A grant's may begin with "*." */
    uint16_t port;
};

/* Takes a name of ASCII labels, or an IPv4 address in its one plain form. */
bool host_parse(const char *text, size_t size, char host[HOST_MAX + 1]);

/* "*.example.com" matches one or more whole labels before example.com. */
bool host_matches(const char *pattern, const char *host);

/* The default port, or 0 if there is none. */
uint16_t scheme_port(enum scheme scheme);

/* Takes HOST or HOST:PORT, with no wildcard. The port's default comes from endpoint->scheme. */
bool authority_parse(const char *text, size_t size, struct endpoint *endpoint);

/* HOST, with :PORT unless that is the scheme's own. The caller frees it. */
char *authority_format(const struct endpoint *endpoint);

/* Reads the start of an http or https URL. Returns what follows the authority, or NULL. */
const char *url_parse(const char *url, struct endpoint *endpoint);

/* Parses the value of a grant's `tcp` or `url`. Refuses the guest's own loopback. */
bool endpoint_parse(const char *text, bool tcp, struct endpoint *endpoint, struct error *error);

/* Whether all that `inner` names, `outer` names too, schemes aside. Both may have wildcards. */
bool endpoint_covers(const struct endpoint *outer, const struct endpoint *inner);
