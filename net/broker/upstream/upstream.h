/*
 * One request after another to one server, in whichever version of HTTP that speaks:
 *
 *   upstream_connect, upstream_send_head, [upstream_send_data…, upstream_send_end,]
 *   upstream_read_head, [upstream_read_body…,] upstream_finish
 *
 * One fiber may send the body while another reads the answer. Nothing here ever sends a request a
 * second time. A fiber that has been cancelled moves no more bytes.
 */
#pragma once

#include "net/broker/upstream/server.h"

/* What a request needs of its connection. */
struct needs {
    bool alone;         /* a new connection, which no other request has used or will use */
    bool http1;         /* it asks to switch protocols */
    bool expects_http2; /* in the clear, try HTTP/2 first */
};

/* Why the latest call failed. */
struct mishap {
    const char *problem;
    int cause;        /* ETIMEDOUT if it was the fiber's deadline, and EBADMSG if it was bad HTTP */
    bool unprocessed; /* the server has shown that it did not act on the request */
};

/* The owner sets `server`, and zeroes the rest. */
struct upstream {
    struct server *server;

    /* HTTP/1.1, or a tunnel. It may stay open between requests. */
    struct stream stream;
    bool chunked_upload;
    struct buffer head_text;
    struct body body;
    struct buffer trailer_list;

    /* HTTP/2. */
    struct multiplex *multiplex;
    bool own_multiplex;
    struct http2_stream *http2;

    bool reused; /* an earlier request has used the connection, and nothing has come since */
    struct mishap mishap;
};

enum upstream_end {
    UPSTREAM_KEEP,  /* both messages were whole, and the connection may serve another request */
    UPSTREAM_CLOSE, /* in order */
    UPSTREAM_RESET, /* what has not yet left the host is dropped */
};

/* upstream_send_head or upstream_finish must follow before the fiber next waits. */
bool upstream_connect(struct upstream *upstream, struct needs needs, struct failure *failure);
/* Opens `stream` for opaque bytes. */
bool upstream_connect_tcp(struct upstream *upstream, struct failure *failure);

/*
 * The head has a Host. With `close` it asks an HTTP/1.1 server to take no further request, and with
 * `chunked` it says that trailers will follow. `whole_body` is NULL if the body is to be sent
 * later.
 */
bool upstream_send_head(struct upstream *upstream, const struct head *head,
                        const struct piece *whole_body);
bool upstream_send_data(struct upstream *upstream, struct piece data);
bool upstream_send_end(struct upstream *upstream, const struct head *trailers);

/* The head may be an interim one. Its strings last until the next head is read. */
bool upstream_read_head(struct upstream *upstream, struct head *head, bool to_head_request);
/* Sets `data` to the next bytes, which last until the next read, or to none at the end. */
bool upstream_read_body(struct upstream *upstream, struct piece *data);
/* Once the body has ended: its trailers, as a list for fields_decode. */
struct piece upstream_trailers(const struct upstream *upstream);

/* Records the latest mishap as a request's failure. Always false. */
bool upstream_fail(const struct upstream *upstream, const char *doing, struct failure *failure);

void upstream_finish(struct upstream *upstream, enum upstream_end end);
void upstream_free(struct upstream *upstream);
