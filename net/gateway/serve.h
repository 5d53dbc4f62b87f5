/* A connection's life: it asks the broker what lies at the endpoint, and speaks that protocol. */
#pragma once

#include "net/gateway/authority.h"
#include "net/gateway/session.h"

struct gateway {
    struct link link; /* whose `owner` is the gateway */
    struct authority authority;
    struct http2_totals http2;
    const json_t *hosts; /* the patterns that DNS answers for */
    char last_refused[HOST_MAX + 1];
};

/* The main fiber of a struct link_connection that the guest has begun. It closes the connection. */
fiber_main serve_connection;
