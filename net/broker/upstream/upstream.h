/*
 * One request after another to one server:
 *
 *   upstream_connect, upstream_send_head, [upstream_send_data…, upstream_send_end,]
 *   upstream_read_head, [stream_read_body with `body`…,] upstream_finish
 *
 * One fiber may send the body while another reads the answer. Nothing here ever sends a request a
 * second time. After a call that sends or reads has failed, `stream` says why.
 */
#pragma once

#include "net/broker/upstream/dial.h"

/* The owner sets the first two members, and zeroes the rest. */
struct upstream {
    struct dialler *dialler;
    const struct endpoint *endpoint;

    struct stream stream; /* it may stay open between requests, or carry a tunnel */
    bool reused;          /* an earlier request has used it, and nothing has come since */
    bool chunked_upload;

    /* Of the answer. The trailers are a list for fields_decode. */
    struct buffer head_text, trailers;
    struct body body;
};

enum upstream_end {
    UPSTREAM_KEEP,  /* both messages were whole, and the connection may serve another request */
    UPSTREAM_CLOSE, /* in order */
    UPSTREAM_RESET, /* what has not yet left the host is dropped */
};

/* With `fresh`, the connection is one that no other request has used. */
bool upstream_connect(struct upstream *upstream, bool fresh, struct failure *failure);

/*
 * The head has a Host. With `close` it asks the server to take no further request, and with
 * `chunked` it says that trailers will follow. `body` is all of the body, or nothing.
 */
bool upstream_send_head(struct upstream *upstream, const struct head *head, struct piece body);
bool upstream_send_data(struct upstream *upstream, struct piece data);
bool upstream_send_end(struct upstream *upstream, const struct head *trailers);

/* The head may be an interim one. Its strings last until the next head is read. */
bool upstream_read_head(struct upstream *upstream, struct head *head, bool to_head_request);

/* Records why the latest call failed, as a request's failure. Always false. */
bool upstream_fail(const struct upstream *upstream, const char *doing, struct failure *failure);

void upstream_finish(struct upstream *upstream, enum upstream_end end);
void upstream_free(struct upstream *upstream);
