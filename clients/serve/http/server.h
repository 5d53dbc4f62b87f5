/* The HTTP server, on libmicrohttpd. It takes each request through the router and its handler. */
#pragma once

#include "clients/serve/http/door.h"
#include "clients/serve/http/exchange.h"
#include "clients/serve/http/listener.h"

struct server {
    struct listener listener;
    const char *certificate, *private_key; /* PEM text, or NULL without TLS */
    char *api_key;
    struct fleet *fleet;
    /* Checks who asks, and sets the exchange's handler. */
    bool (*route)(struct exchange *exchange);

    struct door door;
};

/* The members above `door` must be set. It serves until the process ends. */
bool server_start(struct server *server, struct error *error);
