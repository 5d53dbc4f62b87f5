/*
 * One request and its response on an HTTP/2 connection. One fiber may read while another writes.
 * The calls that wait heed the fiber's deadline and its cancellation, and then leave that cause in
 * errno. If the stream has broken, errno is ECONNRESET.
 */
#pragma once

#include "net/http2/session.h"

/* A client opens a stream. The head has a Host, and no field that concerns only a connection. */
struct http2_stream *http2_send_request(struct http2_session *session, const char *scheme,
                                        const struct head *head, bool last);
/* A server tells a client that waits for it to send its body (RFC 9110 §10.1.1). */
void http2_send_continue(struct http2_stream *stream);
/* A server answers. With `last`, http2_await_sent is all that may follow. */
bool http2_send_response(struct http2_stream *stream, const struct head *head, bool last);

bool http2_write(struct http2_stream *stream, struct piece data);
/* Ends our side, with the fields of `trailers`. It does not wait. */
void http2_end(struct http2_stream *stream, const struct head *trailers);
/* Waits until all has been handed to the connection. */
bool http2_await_sent(struct http2_stream *stream);

/* Waits until `stream->head` is whole. */
bool http2_await_head(struct http2_stream *stream);
/* Sets `data` to the next bytes, which last until the next read, or to none at the end. */
bool http2_read(struct http2_stream *stream, struct piece *data);

/* Sends the peer RST_STREAM with this code, unless the stream has closed. */
void http2_reset(struct http2_stream *stream, uint32_t code);
/* The same, and frees the stream. */
void http2_release(struct http2_stream *stream, uint32_t code);
