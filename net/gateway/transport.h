/* A connection of the guest's as a non-blocking BIO, so that OpenSSL and net/stream.h can use it.
 */
#pragma once

#include "net/gateway/tcp.h"

/* For struct link's `transport`. */
BIO_METHOD *transport_make_method(void);

/* The handshake must be complete. The caller frees the BIO, and closes the connection itself. */
BIO *transport_open(struct link_connection *connection);
