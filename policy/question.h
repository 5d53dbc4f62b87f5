/* A request as it is put to a grant's rules, and their answer. */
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

enum verdict {
    VERDICT_DENY,
    VERDICT_READ,
    VERDICT_WRITE,
    VERDICT_NEEDS_BODY, /* ask again with the whole body */
};

struct decision {
    enum verdict verdict;
    const char *rule;    /* the one that allows it */
    const char *dry_run; /* that rule's dry-run form, if it surely applies */
    bool also_reads;     /* a write that copies something, and so needs the grant's reads too */
    bool grantable;      /* a denial that one more rule would lift */
};
