/*
 * A stub resolver for fibers. libc's opens files, loads modules and blocks, none of which the
 * broker may do.
 */
#pragma once

#include "net/broker/upstream/names.h"
#include "net/broker/upstream/network.h"

#define ATTEMPT_MS 2000 /* for one address or name server, while there is another way to try */

/*
 * Finds at least one address for an empty list, or says why not. It ends by the fiber's deadline,
 * which must be set.
 */
const char *resolver_find(const struct network *network, const char *name, struct addresses *found);

/* A non-blocking socket that has begun to connect, or -1 with errno. */
int socket_connect(int type, const struct in6_addr *address, uint16_t port);
