/*
 * A connection's life. For one that the guest begins, the gateway asks the broker what lies at the
 * endpoint, and speaks that protocol. One that comes in under a `listen` grant has been accepted
 * and allowed by the broker, which offers its channel (net/exchange.h): the gateway connects to the
 * guest's port, and carries bytes.
 */
#pragma once

#include "net/gateway/authority.h"
#include "net/gateway/session.h"

struct gateway {
    struct link link; /* whose `owner` is the gateway */
    struct authority authority;
    const json_t *hosts; /* the patterns that DNS answers for */
    char last_refused[HOST_MAX + 1];
};

/* The main fiber of a struct link_connection that the guest has begun. It closes the connection. */
fiber_main serve_connection;

/* Takes the broker's offers for as long as it lives. Its argument is the struct link. */
fiber_main inbound_accept;
