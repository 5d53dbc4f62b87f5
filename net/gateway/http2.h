/* HTTP/2 toward the guest: each stream becomes one exchange of net/exchange.h. */
#pragma once

#include "net/gateway/session.h"

/* Serves streams until the connection is done with. Its preface has not been read. */
enum session_end http2_serve(struct session *session);
