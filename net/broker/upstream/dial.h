/* Reaches a granted server, by an address that has been judged or through the proxy. */
#pragma once

#include "net/broker/upstream/resolver.h"
#include "net/broker/upstream/tls.h"
#include "policy/table.h"

#define CONNECT_MS 10000 /* for the name, the connection and the handshake together */

/* A grant's terms for reaching its servers. */
struct dialler {
    const struct network *network;
    const struct address_range *range; /* `given`, or NULL for public addresses only */
    struct address_range given;
    uint64_t timeout_ms;
    struct tls_client tls;
};

/* Fills a zeroed dialler. */
bool dialler_open(struct dialler *dialler, const struct network *network, const struct grant *grant,
                  struct error *error);

/* Opens a closed stream, with TLS if the endpoint is https. The fiber's deadline must be set. */
bool dial(struct dialler *dialler, const struct endpoint *endpoint, struct stream *stream,
          struct failure *failure);
