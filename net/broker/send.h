/* Sends a request to its server, written afresh from what was judged. */
#pragma once

#include "net/broker/request.h"

/* One request on its way. Its body may still be leaving while the answer comes. */
struct transfer {
    struct request *request;
    struct outgoing outgoing;
    enum {
        UPLOAD_GOING,
        UPLOAD_WHOLE,
        UPLOAD_BROKEN,
    } upload;
    struct head response; /* with no status until it has come */
};

/*
 * Sends an admitted request, or the dry run of a held one, and waits for the head of the answer.
 * After a true, send_finish must follow. After a false, the request's failure has been recorded.
 */
bool send_request(struct transfer *transfer, struct request *request, const char *target);

/* `whole` if all of the answer was read. After a 101 the connection stays open for the tunnel. */
void send_finish(struct transfer *transfer, bool whole);
