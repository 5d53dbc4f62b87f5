/* A connection that has been upgraded, as for a WebSocket: bytes both ways until one side ends. */
#pragma once

#include "clients/serve/http/exchange.h"

/*
 * Sets a 101 response, after which the client is joined to the exchange's call. The exchange's
 * `unsent` holds what the guest has sent behind its own 101.
 */
void reply_tunnel(struct exchange *exchange);
