/*
 * A stub resolver for fibers. libc's opens files, loads modules and blocks, none of which the
 * broker may do.
 */
#pragma once

#include "net/broker/names.h"
#include "net/fiber.h"

/* The host's files, as they were before the jail. */
struct resolver {
    struct buffer hosts, settings;
};

void resolver_open(struct resolver *resolver);

/* Finds at least one address, or fails. It ends by the fiber's deadline, which must be set. */
bool resolver_find(const struct resolver *resolver, struct fiber *self, const char *name,
                   struct addresses *found, struct error *error);

/* A non-blocking socket that has begun to connect, or -1 with errno. */
int socket_connect(int type, const struct in6_addr *address, uint16_t port);

/* Appends a file of the host's. One that cannot be read is empty. */
void read_system_file(const char *path, struct buffer *out);
