/* A request as it leaves: what was judged, with a Host and the grant's credential. */
#pragma once

#include "base/sha256.h"
#include "net/http.h"

struct outgoing {
    struct head head;
    struct piece body; /* if it is held whole */

    /* What those two point to, where they differ from the request's. Only SigV4 has the rest. */
    char *credential;
    char *token;
    char date[sizeof "20150830T123600Z"];
    struct digest_text body_hash;
    struct buffer body_copy;
};
