/* Sends a request to its server, written afresh from what was judged. */
#pragma once

#include "net/broker/request.h"

/* One request on its way. Its body may still be leaving while the answer comes. */
struct transfer {
    struct request *request;
    struct stream *server; /* its connection's */
    bool reused;           /* an earlier request has used that, and nothing has come since */

    struct outgoing outgoing;
    bool uploaded; /* all of the request has left */

    struct head response; /* with no status until it has come */
    struct buffer response_text;
    struct body body; /* the response's, for stream_read_body */
};

/*
 * Sends an admitted request, or the dry run of a held one, and waits for the head of the answer.
 * After a true, send_finish must follow. After a false, the request's failure has been recorded.
 */
bool send_request(struct transfer *transfer, struct request *request, const char *target);

/* `whole` if all of the answer was read. After a 101 the connection stays open for the tunnel. */
void send_finish(struct transfer *transfer, bool whole);

/* Records why the latest call on the server's stream failed, as the request's failure. Is false. */
bool send_fail(const struct transfer *transfer, const char *doing);
