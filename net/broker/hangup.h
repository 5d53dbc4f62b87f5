/* Notices that the client has closed a connection's channel, and calls its request off. */
#pragma once

#include "net/broker/request.h"

struct hangup {
    struct watch watch;
    struct connection *connection;
};

/* The struct must stay in place until hangup_stop. */
void hangup_watch(struct hangup *hangup, struct connection *connection);
void hangup_stop(const struct hangup *hangup);

/* Fails an active request as one that nobody waits for, and stops its main fiber. */
void hangup_call_off(struct request *request);
