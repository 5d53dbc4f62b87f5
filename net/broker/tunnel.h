/* Opaque bytes, both ways: a `tcp` grant's, or a WebSocket's once the server has agreed to it. */
#pragma once

#include "net/broker/request.h"

/*
 * Takes an admitted request whose connection has `server` open. Runs until both sides have
 * ended or one has broken, and closes that stream. A failure that is worth a record is in the
 * request.
 */
void tunnel_run(struct request *request);
