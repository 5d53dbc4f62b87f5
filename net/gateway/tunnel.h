/* Opaque bytes both ways: a `tcp` grant, or a WebSocket after its handshake. */
#pragma once

#include "net/gateway/session.h"

/* Returns when the broker has closed the channel, or the guest has broken off. */
enum session_end tunnel_serve(struct session *session);
