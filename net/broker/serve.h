/* Leads each request of a connection through its steps: receive, judge, hold, send, relay. */
#pragma once

#include "net/broker/connection.h"

/* Returns when the connection is done with. */
void serve_connection_requests(struct connection *connection);
