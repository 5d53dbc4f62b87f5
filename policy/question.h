/* A request, as it is put to a grant's rules. */
#pragma once

#include "base/buffer.h"
#include "policy/headers.h"

struct question {
    const char *method, *target;
    struct headers headers; /* those that will be sent, but for the ones that cordon writes */
    bool websocket;
    bool has_body;
    const struct buffer *body; /* all of it, or NULL if it has not been read */
    const char *host;          /* the one that was dialled */
};
