/* Which IP addresses may be dialled. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

#include "base/error.h"

/* Here every address is IPv6, and an IPv4 one is in its mapped form, ::ffff:a.b.c.d. */
struct address_range {
    struct in6_addr base;
    unsigned bits; /* of 128 */
    bool single;   /* written with no "/": dial it, and do not resolve the name */
};

struct address_text {
    char text[INET6_ADDRSTRLEN];
};

bool address_parse(const char *text, struct in6_addr *address);
struct address_text address_format(const struct in6_addr *address);
/* An IP socket's, as IPV4:PORT or [IPV6]:PORT. The caller frees it. */
char *address_format_socket(const struct sockaddr_storage *address);

/* Parses a grant's `address`: IPv4 or IPv6, alone or with "/BITS". */
bool address_range_parse(const char *text, struct address_range *range, struct error *error);

/* With a range, only what is in it. With NULL, only public addresses. */
bool address_allowed(const struct in6_addr *address, const struct address_range *range);
