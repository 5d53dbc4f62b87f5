/*
 * A stub resolver for fibers. libc's opens files, loads modules and blocks, none of which the
 * broker may do.
 */
#pragma once

#include "net/broker/upstream/names.h"

#define ATTEMPT_MS 2000 /* for one address or name server, while there is another way to try */

/* What the broker knows of the host's network. It is read before the jail, and never changes. */
struct network {
    struct buffer hosts, resolv, roots; /* /etc/hosts, /etc/resolv.conf, and trusted roots as PEM */
    struct endpoint proxy;              /* with port 0 if there is none */
    struct buffer proxy_header;         /* the line that authenticates, or "" */
};

/*
 * Finds at least one address for an empty list, or says why not. It ends by the fiber's deadline,
 * which must be set.
 */
const char *resolver_find(const struct network *network, const char *name, struct addresses *found);

/* A non-blocking socket that has begun to connect, or -1 with errno. */
int socket_connect(int type, const struct in6_addr *address, uint16_t port);
