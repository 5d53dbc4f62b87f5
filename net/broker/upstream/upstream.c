/* Each call has one branch for HTTP/1.1 and one for HTTP/2. connect.c chooses between them. */
#include "net/broker/upstream/upstream.h"

#include "net/http2/head.h"
#include "net/http2/stream.h"

/* Each of these two records why a call failed, and is false. */

static bool note_mishap(struct upstream *upstream, const char *problem, int cause)
{
    upstream->mishap = (struct mishap){.problem = problem, .cause = cause};
    return false;
}

static bool note_lost(struct upstream *upstream)
{
    if (!upstream->http2)
        return note_mishap(upstream, upstream->stream.problem, upstream->stream.cause);
    if (errno != ECONNRESET)
        return note_mishap(upstream, "it took too long", errno);

    const struct http2_session *session = upstream->http2->session;
    uint32_t code = upstream->http2->close_code;
    const char *problem = nghttp2_http2_strerror(code);
    if (session->fault)
        problem = session->fault;
    else if (session->state == HTTP2_ENDED)
        problem = "the connection was closed";
    note_mishap(upstream, problem, 0);

    /* RFC 9113 §8.7. nghttp2 gives the first code also to the streams that a GOAWAY leaves out. */
    upstream->mishap.unprocessed =
        code == NGHTTP2_REFUSED_STREAM || code == NGHTTP2_HTTP_1_1_REQUIRED;
    if (code == NGHTTP2_HTTP_1_1_REQUIRED)
        upstream->server->protocol = PROTOCOL_HTTP1;
    return false;
}

bool upstream_fail(const struct upstream *upstream, const char *doing, struct failure *failure)
{
    const struct mishap *mishap = &upstream->mishap;
    return fail_as(failure, failure_kind_of(mishap->cause), "%s: %s", doing, mishap->problem);
}

/* Sends text in HTTP/1.1, or a body's bytes in HTTP/2. The server may stall only for so long. */
static bool write_patiently(struct upstream *upstream, struct piece bytes)
{
    struct fiber *self = fiber_self();
    uint64_t deadline = self->deadline;
    uint64_t patience_ms = upstream->server->dialler->timeout_ms;

    fiber_set_timeout(self, patience_ms);
    bool sent = upstream->http2 ? http2_write(upstream->http2, bytes)
                                : stream_write(&upstream->stream, bytes, patience_ms);
    self->deadline = deadline;

    if (!sent)
        return note_lost(upstream);
    return true;
}

static bool send_head_http1(struct upstream *upstream, const struct head *given,
                            const struct piece *whole_body)
{
    struct head head = *given;
    if (head.chunked)
        head.length = HTTP_UNKNOWN_LENGTH;
    head.chunked = head.length == HTTP_UNKNOWN_LENGTH;
    upstream->chunked_upload = head.chunked;

    /* RFC 9110 §7.8 and §10.1.4: Connection has to name these. */
    if (head_find(&head, "Upgrade"))
        head_add(&head, "Connection", "Upgrade");
    else if (head_find(&head, "TE"))
        head_add(&head, "Connection", head.close ? "TE, close" : "TE");
    else if (head.close)
        head_add(&head, "Connection", "close");

    CLEANUP(buffer_free) struct buffer out = {0};
    buffer_printf(&out, "%s %s HTTP/1.1\r\n", head.method, head.target);
    head_write_fields(&head, &out);
    size_t head_bytes = out.size;
    if (whole_body)
        buffer_append(&out, whole_body->data, whole_body->size);

    bool sent = write_patiently(upstream, (struct piece){out.data, out.size});
    explicit_bzero(out.data, head_bytes); /* it may hold a credential */
    return sent;
}

static bool send_head_http2(struct upstream *upstream, const struct head *head,
                            const struct piece *whole_body)
{
    static const struct head no_trailers;
    const char *scheme = upstream->server->endpoint.scheme == SCHEME_HTTPS ? "https" : "http";
    bool last = whole_body && !whole_body->size;

    upstream->http2 = http2_send_request(&upstream->multiplex->session, scheme, head, last);
    if (!whole_body || last)
        return true;

    if (!upstream_send_data(upstream, *whole_body))
        return false;
    return upstream_send_end(upstream, &no_trailers);
}

bool upstream_send_head(struct upstream *upstream, const struct head *head,
                        const struct piece *whole_body)
{
    if (fiber_self()->cancelled)
        return note_mishap(upstream, "it was called off", ECANCELED);

    if (upstream->multiplex)
        return send_head_http2(upstream, head, whole_body);
    return send_head_http1(upstream, head, whole_body);
}

bool upstream_send_data(struct upstream *upstream, struct piece data)
{
    if (upstream->http2)
        return write_patiently(upstream, data);

    CLEANUP(buffer_free) struct buffer out = {0};
    body_append(&out, data, upstream->chunked_upload);
    return write_patiently(upstream, (struct piece){out.data, out.size});
}

bool upstream_send_end(struct upstream *upstream, const struct head *trailers)
{
    if (fiber_self()->cancelled)
        return note_mishap(upstream, "it was called off", ECANCELED);

    if (upstream->http2) {
        http2_end(upstream->http2, trailers);
        return true;
    }
    if (!upstream->chunked_upload)
        return true;

    CLEANUP(buffer_free) struct buffer out = {0};
    body_append_last_chunk(&out, trailers);
    return write_patiently(upstream, (struct piece){out.data, out.size});
}

static bool read_head_http2(struct upstream *upstream, struct head *head, bool to_head_request)
{
    struct http2_stream *stream = upstream->http2;
    if (!http2_await_head(stream))
        return note_lost(upstream);
    upstream->reused = false;

    struct piece list = {stream->head.data, stream->head.size};
    const char *problem = http2_parse_response(head, list, stream->head_only, to_head_request);
    if (problem)
        return note_mishap(upstream, problem, EBADMSG);
    return true;
}

/* RFC 9113 §4.1: a short length, the type, flags and stream 0. Its first byte has been taken. */
static bool began_with_http2_frame(const struct upstream *upstream)
{
    struct piece rest = upstream->stream.unread;
    if (upstream->stream.tls || upstream->head_text.data[0] || rest.size < 8 || rest.data[0])
        return false;

    bool greeting = rest.data[2] == NGHTTP2_SETTINGS || rest.data[2] == NGHTTP2_GOAWAY;
    return greeting && memcmp(rest.data + 3, "\0\0\0\0\0", 5) == 0;
}

static bool read_head_http1(struct upstream *upstream, struct head *head, bool to_head_request)
{
    struct buffer *text = &upstream->head_text;
    if (!stream_read_head(&upstream->stream, text)) {
        if (upstream->stream.unread.size)
            upstream->reused = false;
        return note_lost(upstream);
    }
    upstream->reused = false;

    if (began_with_http2_frame(upstream)) {
        upstream->server->protocol = PROTOCOL_HTTP2;
        upstream->mishap = (struct mishap){"it speaks only HTTP/2", EBADMSG, .unprocessed = true};
        return false;
    }

    const char *problem = head_parse_response(head, text->data, text->size, to_head_request);
    if (problem)
        return note_mishap(upstream, problem, EBADMSG);

    upstream->body = body_begin(head);
    upstream->body.trailers = &upstream->trailer_list;
    upstream->trailer_list.size = 0;
    return true;
}

bool upstream_read_head(struct upstream *upstream, struct head *head, bool to_head_request)
{
    if (upstream->http2)
        return read_head_http2(upstream, head, to_head_request);
    return read_head_http1(upstream, head, to_head_request);
}

bool upstream_read_body(struct upstream *upstream, struct piece *data)
{
    bool read = upstream->http2 ? http2_read(upstream->http2, data)
                                : stream_read_body(&upstream->stream, &upstream->body, data);
    if (!read)
        return note_lost(upstream);
    return true;
}

struct piece upstream_trailers(const struct upstream *upstream)
{
    const struct buffer *list =
        upstream->http2 ? &upstream->http2->trailers : &upstream->trailer_list;
    return (struct piece){list->data, list->size};
}

static void finish_http2(struct upstream *upstream, enum upstream_end end)
{
    if (upstream->http2)
        http2_release(upstream->http2, NGHTTP2_CANCEL);

    if (upstream->own_multiplex) {
        if (end == UPSTREAM_RESET)
            multiplex_cut(upstream->multiplex);
        else
            http2_close(&upstream->multiplex->session);
        multiplex_unpin(upstream->multiplex);
    }

    upstream->http2 = NULL;
    upstream->multiplex = NULL;
    upstream->own_multiplex = false;
}

void upstream_finish(struct upstream *upstream, enum upstream_end end)
{
    upstream->mishap = (struct mishap){0};
    upstream->reused = false;

    if (upstream->multiplex)
        finish_http2(upstream, end);
    if (end == UPSTREAM_RESET)
        stream_doom(&upstream->stream);
    if (end != UPSTREAM_KEEP)
        stream_close(&upstream->stream);
}

void upstream_free(struct upstream *upstream)
{
    upstream_finish(upstream, UPSTREAM_CLOSE);
    buffer_free(&upstream->head_text);
    buffer_free(&upstream->trailer_list);
}
