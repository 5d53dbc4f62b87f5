/* Reaches a granted server, by an address that has been judged or through the proxy. */
#pragma once

#include "net/broker/upstream/network.h"
#include "net/broker/upstream/tls.h"
#include "policy/address.h"

#define CONNECT_MS 10000 /* for the name, the connection and the handshake together */

/* A grant's terms for reaching its servers. */
struct dialler {
    const struct network *network;
    const struct address_range *range; /* the grant's `address`, or NULL for public ones only */
    uint64_t timeout_ms;
    struct tls_client tls;
};

/* Opens a closed stream, with TLS if the endpoint is https. The fiber's deadline must be set. */
bool dial(struct dialler *dialler, const struct endpoint *endpoint, bool offer_http2,
          struct stream *stream, struct failure *failure);

/* Closes a stream, if it is open, and drops what the kernel has not yet sent of it. */
void stream_reset(struct stream *stream);
/* Has the stream's closing do that, whenever it comes. */
void stream_doom(const struct stream *stream);
