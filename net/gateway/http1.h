/* HTTP/1.1 toward the guest: its text becomes the typed messages of net/exchange.h, and back. */
#pragma once

#include "net/gateway/session.h"

/*
 * Serves requests until the connection is done with. It hands the connection on to a tunnel after a
 * 101, and to http2.h if the guest sends that protocol's preface.
 */
enum session_end http1_serve(struct session *session);
