/* Reaches a granted server, by an address that has been judged or through the proxy. */
#pragma once

#include "net/broker/upstream/resolver.h"
#include "net/broker/upstream/tls.h"
#include "policy/table.h"

/* A grant's terms for reaching its servers. */
struct dialler {
    const struct network *network;
    const struct address_range *range; /* or NULL for public addresses only */
    uint64_t timeout_ms;
    struct tls_client tls;
};

/* Fills a zeroed dialler. */
void dialler_open(struct dialler *dialler, const struct network *network,
                  const struct grant *grant);

/* Opens a closed stream, with TLS if the endpoint is https. It clears the fiber's deadline. */
bool dial(struct dialler *dialler, const struct endpoint *endpoint, struct stream *stream,
          struct failure *failure);

/* Closes the stream, if it is open, with a reset: what has not yet left the host is dropped. */
void hang_up(struct stream *stream);
