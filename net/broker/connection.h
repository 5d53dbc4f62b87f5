/* A connection's life: it is opened, the client may hang it up, and it is closed. */
#pragma once

#include "net/broker/request.h"

/* `client` is the channel, which stays the caller's, or -1 if the endpoint is only to be logged. */
void connection_open(struct connection *connection, struct broker *broker, int client,
                     const struct endpoint *endpoint);
/* For a `listen` grant. It takes `accepted`. */
void connection_open_inbound(struct connection *connection, struct route *route, int client,
                             int accepted);
void connection_close(struct connection *connection);

/* Tells the client that it may go on, and which scheme the endpoint has. */
bool connection_send_opened(const struct connection *connection);

/* Fails an active request as one that nobody waits for, and stops its main fiber. */
void connection_call_off(struct request *request);
