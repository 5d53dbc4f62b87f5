#include "net/broker/upstream/upstream.h"

/* Whatever a server says between requests, its closing included, makes the connection unfit. */
static bool is_fit(const struct stream *stream)
{
    if (!stream->transport || stream->unread.size)
        return false;
    return !(stream->tls && SSL_has_pending(stream->tls)) && !fd_is_ready(stream->fd, POLLIN);
}

bool upstream_connect(struct upstream *upstream, bool fresh, struct failure *failure)
{
    upstream->reused = !fresh && is_fit(&upstream->stream);
    if (upstream->reused)
        return true;
    stream_close(&upstream->stream);

    fiber_set_timeout(fiber_self(), MIN(CONNECT_MS, upstream->dialler->timeout_ms));
    bool opened = dial(upstream->dialler, upstream->endpoint, &upstream->stream, failure);
    fiber_self()->deadline = 0;
    return opened;
}

bool upstream_fail(const struct upstream *upstream, const char *doing, struct failure *failure)
{
    const struct stream *stream = &upstream->stream;
    return fail_as(failure, failure_kind_of(stream->cause), "%s: %s", doing, stream->problem);
}

/* The server may stall only for so long. */
static bool write_patiently(struct upstream *upstream, const struct buffer *bytes)
{
    struct piece piece = {bytes->data, bytes->size};
    bool sent = stream_write(&upstream->stream, piece, upstream->dialler->timeout_ms);

    fiber_self()->deadline = 0;
    return sent;
}

bool upstream_send_head(struct upstream *upstream, const struct head *given, struct piece body)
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
    buffer_append(&out, body.data, body.size);

    bool sent = write_patiently(upstream, &out);
    explicit_bzero(out.data, head_bytes); /* it may hold a credential */
    return sent;
}

bool upstream_send_data(struct upstream *upstream, struct piece data)
{
    CLEANUP(buffer_free) struct buffer out = {0};
    body_append(&out, data, upstream->chunked_upload);
    return write_patiently(upstream, &out);
}

bool upstream_send_end(struct upstream *upstream, const struct head *trailers)
{
    CLEANUP(buffer_free) struct buffer out = {0};
    if (upstream->chunked_upload)
        body_append_last_chunk(&out, trailers);
    return write_patiently(upstream, &out);
}

bool upstream_read_head(struct upstream *upstream, struct head *head, bool to_head_request)
{
    struct stream *stream = &upstream->stream;
    struct buffer *text = &upstream->head_text;

    bool whole = stream_read_head(stream, text);
    if (whole || stream->unread.size)
        upstream->reused = false;
    if (!whole)
        return false;

    stream->problem = head_parse_response(head, text->data, text->size, to_head_request);
    if (stream->problem) {
        stream->cause = EBADMSG;
        return false;
    }

    upstream->body = body_begin(head);
    upstream->body.trailers = &upstream->trailers;
    upstream->trailers.size = 0;
    return true;
}

void upstream_finish(struct upstream *upstream, enum upstream_end end)
{
    struct linger at_once = {.l_onoff = 1};
    upstream->reused = false;

    if (end == UPSTREAM_RESET && upstream->stream.transport)
        setsockopt(upstream->stream.fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    if (end != UPSTREAM_KEEP)
        stream_close(&upstream->stream);
}

void upstream_free(struct upstream *upstream)
{
    stream_close(&upstream->stream);
    buffer_free(&upstream->head_text);
    buffer_free(&upstream->trailers);
}
