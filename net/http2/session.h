/*
 * An HTTP/2 connection (RFC 9113), for fibers. The gateway is its server toward the guest, and the
 * broker its client toward a server.
 *
 * Two fibers move its bytes: the one that calls http2_run reads, and a second one writes. Other
 * fibers use its streams through stream.h. Each stream has a window of its own and the connection's
 * window never closes, so a stream that nobody reads holds up no other.
 */
#pragma once

#include <nghttp2/nghttp2.h>
#include <sys/queue.h>

#include "net/stream.h"

#define HTTP2_STREAMS_MAX 256 /* that a client may have open on one connection */

/* What all the sessions of a process hold. */
struct http2_usage {
    size_t streams;
    size_t wide_windows;
};

/* Only session.c and stream.c touch its members, but for `owner` and those that stream.h names. */
struct http2_stream {
    LIST_ENTRY(http2_stream) peers;
    struct http2_session *session;
    int32_t id;
    struct fiber *owner;           /* if it is set, it is cancelled when the stream breaks */
    struct fiber *reader, *writer; /* whoever waits for input, and for room */

    enum {
        HTTP2_INPUT_HEAD,
        HTTP2_INPUT_BODY,
        HTTP2_INPUT_ENDED,
    } input;
    struct buffer head, trailers; /* names and values, as fields_encode lists them */
    bool head_only;               /* the head ended the stream */
    struct buffer arrived, taken; /* data that waits, and data that is being handed out */
    size_t handed_out;            /* of `taken` */
    uint64_t total_read;
    bool wide;

    enum {
        HTTP2_OUTPUT_OPEN,
        HTTP2_OUTPUT_ENDING,
        HTTP2_OUTPUT_ENDED,
    } output;
    struct buffer unsent, unsent_trailers;
    size_t sent; /* of `unsent` */

    bool closed;
    uint32_t close_code; /* from RST_STREAM, or NGHTTP2_NO_ERROR */
};

/* The owner zeroes it and sets the first group of members. */
struct http2_session {
    struct stream *transport;
    struct http2_usage *usage;
    struct fiber **writer; /* where the handle of the writing fiber is kept */
    /* A server's. It is given each new stream once its head is whole, and must release it. */
    void (*on_request)(struct http2_stream *stream);
    void (*on_fault)(struct http2_session *session); /* or NULL. Called once `fault` is set. */
    void *user;

    nghttp2_session *library;
    struct fiber *reader;
    LIST_HEAD(, http2_stream) streams;
    size_t stream_count;
    enum {
        HTTP2_STARTING, /* the peer's SETTINGS has not come */
        HTTP2_OPEN,
        HTTP2_ENDED,
    } state;
    struct fiber *watcher; /* woken when the state changes */
    const char *fault;     /* how the peer first broke the protocol or a limit, or NULL */

    /* Against floods. */
    int64_t credit;
    uint64_t credited_at;
    unsigned continuations;
};

/* Afterwards streams may be opened, and http2_run must be called. */
void http2_open(struct http2_session *session);

/*
 * Reads until the connection ends, then waits until every stream has been released.
 * The owner then frees `library` with nghttp2_session_del.
 */
void http2_run(struct http2_session *session);

/* Ends the connection with GOAWAY, or at once and with no further byte. */
void http2_close(struct http2_session *session);
void http2_abort(struct http2_session *session);

/* Whether a client could send one more request now. */
bool http2_has_room(const struct http2_session *session);

/* For stream.c. */
struct http2_stream *http2_add_stream(struct http2_session *session);
void http2_remove_stream(struct http2_stream *stream);
void http2_flush(struct http2_session *session);
