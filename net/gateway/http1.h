/* HTTP/1.1 toward the guest: its text becomes the typed messages of net/exchange.h, and back. */
#pragma once

#include "net/gateway/session.h"

/* Serves requests until the connection is done with, and after a 101 the tunnel that follows. */
enum session_end http1_serve(struct session *session);
