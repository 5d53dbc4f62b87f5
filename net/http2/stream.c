#include "net/http2/stream.h"

#include <assert.h>

#include "net/http2/head.h"
#include "net/service.h"

/* A window must hold what is in flight to a distant server. Only a few long bodies get so much. */
#define WIDE_WINDOW      (4 * MIB)
#define WIDE_WINDOWS_MAX 16
#define WIDEN_AFTER      (64 * KIB)

/* Waits to be woken. `slot` is where the session looks for whom to wake. */
static bool wait_in(const struct http2_stream *stream, struct fiber **slot)
{
    if (stream->closed) {
        errno = ECONNRESET;
        return false;
    }

    *slot = fiber_self();
    bool woken = fiber_wait(-1, 0);
    *slot = NULL;
    return woken;
}

static bool submit_trailers(struct http2_stream *stream)
{
    struct head trailers;
    struct piece list = {stream->unsent_trailers.data, stream->unsent_trailers.size};
    if (!fields_decode(&trailers, list))
        return false;

    struct http2_fields fields;
    http2_fields_make(&fields, NULL, &trailers);
    nghttp2_session *library = stream->session->library;
    return nghttp2_submit_trailer(library, stream->id, fields.items, fields.count) == 0;
}

/* nghttp2 calls this when the peer's window has room for a DATA frame. */
static ssize_t provide_data(nghttp2_session *library, int32_t id, uint8_t *room, size_t room_size,
                            uint32_t *flags, nghttp2_data_source *source, void *user)
{
    (void)source, (void)user;
    struct http2_stream *stream = nghttp2_session_get_stream_user_data(library, id);
    if (!stream || stream->closed)
        return NGHTTP2_ERR_DEFERRED;

    size_t size = MIN(room_size, stream->unsent.size - stream->sent);
    if (size)
        memcpy(room, stream->unsent.data + stream->sent, size);
    stream->sent += size;
    if (stream->sent < stream->unsent.size)
        return (ssize_t)size;

    stream->unsent.size = 0;
    stream->sent = 0;
    if (stream->output == HTTP2_OUTPUT_OPEN) {
        fiber_wake(stream->writer);
        return size ? (ssize_t)size : NGHTTP2_ERR_DEFERRED;
    }

    *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (stream->unsent_trailers.size) {
        *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
        if (!submit_trailers(stream))
            return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    return (ssize_t)size;
}

static const nghttp2_data_provider provider = {.read_callback = provide_data};

struct http2_stream *http2_send_request(struct http2_session *session, const char *scheme,
                                        const struct head *head, bool last)
{
    struct http2_fields fields;
    http2_fields_make(&fields, scheme, head);

    struct http2_stream *stream = http2_add_stream(session);
    stream->id = nghttp2_submit_request(session->library, NULL, fields.items, fields.count,
                                        last ? NULL : &provider, stream);
    if (stream->id < 0 || session->state == HTTP2_ENDED) {
        stream->closed = true;
        stream->close_code = NGHTTP2_REFUSED_STREAM;
    }

    http2_flush(session);
    return stream;
}

void http2_send_continue(struct http2_stream *stream)
{
    static const struct head interim = {.status = "100", .length = HTTP_NO_BODY};
    struct http2_fields fields;
    http2_fields_make(&fields, NULL, &interim);

    /* If this fails, the client sends the body after a wait. */
    nghttp2_submit_headers(stream->session->library, 0, stream->id, NULL, fields.items,
                           fields.count, NULL);
    http2_flush(stream->session);
}

bool http2_send_response(struct http2_stream *stream, const struct head *head, bool last)
{
    if (stream->closed)
        return false;

    struct http2_fields fields;
    http2_fields_make(&fields, NULL, head);
    if (nghttp2_submit_response(stream->session->library, stream->id, fields.items, fields.count,
                                last ? NULL : &provider) != 0)
        return false;

    http2_flush(stream->session);
    return true;
}

static void resume_output(const struct http2_stream *stream)
{
    /* It fails if the stream was not waiting for data, which is as good. */
    nghttp2_session_resume_data(stream->session->library, stream->id);
    http2_flush(stream->session);
}

bool http2_write(struct http2_stream *stream, struct piece data)
{
    while (data.size) {
        while (stream->unsent.size >= EXCHANGE_PAYLOAD_MAX || stream->closed ||
               fiber_self()->cancelled)
            if (!wait_in(stream, &stream->writer))
                return false;

        struct piece part = piece_take(&data, EXCHANGE_PAYLOAD_MAX);
        buffer_append(&stream->unsent, part.data, part.size);
        resume_output(stream);
    }
    return true;
}

void http2_end(struct http2_stream *stream, const struct head *trailers)
{
    assert(stream->output == HTTP2_OUTPUT_OPEN);
    fields_encode(trailers, &stream->unsent_trailers);
    stream->output = HTTP2_OUTPUT_ENDING;
    resume_output(stream);
}

bool http2_await_sent(struct http2_stream *stream)
{
    while (stream->output != HTTP2_OUTPUT_ENDED)
        if (!wait_in(stream, &stream->writer))
            return false;
    return true;
}

bool http2_await_head(struct http2_stream *stream)
{
    while (stream->input == HTTP2_INPUT_HEAD)
        if (!wait_in(stream, &stream->reader))
            return false;
    return true;
}

static void open_window(struct http2_stream *stream, size_t size)
{
    struct http2_session *session = stream->session;
    stream->total_read += size;
    if (stream->closed || stream->input == HTTP2_INPUT_ENDED)
        return;

    if (nghttp2_session_consume_stream(session->library, stream->id, size) != 0)
        service_fail("out of memory");

    bool deserves_more = !stream->wide && stream->total_read >= WIDEN_AFTER;
    if (deserves_more && session->usage->wide_windows < WIDE_WINDOWS_MAX) {
        if (nghttp2_session_set_local_window_size(session->library, 0, stream->id, WIDE_WINDOW))
            service_fail("out of memory");
        stream->wide = true;
        session->usage->wide_windows++;
    }
    http2_flush(session);
}

bool http2_read(struct http2_stream *stream, struct piece *data)
{
    if (fiber_self()->cancelled) {
        errno = ECANCELED;
        return false;
    }

    /* The two buffers take turns, so that what arrives never moves what has been handed out. */
    if (stream->handed_out == stream->taken.size) {
        while (!stream->arrived.size && stream->input != HTTP2_INPUT_ENDED)
            if (!wait_in(stream, &stream->reader))
                return false;

        struct buffer emptied = stream->taken;
        emptied.size = 0;
        stream->taken = stream->arrived;
        stream->arrived = emptied;
        stream->handed_out = 0;
    }

    *data = (struct piece){"", MIN(stream->taken.size - stream->handed_out, EXCHANGE_PAYLOAD_MAX)};
    if (data->size)
        data->data = stream->taken.data + stream->handed_out;
    stream->handed_out += data->size;
    open_window(stream, data->size);
    return true;
}

void http2_reset(struct http2_stream *stream, uint32_t code)
{
    if (stream->closed)
        return;

    if (nghttp2_submit_rst_stream(stream->session->library, 0, stream->id, code) != 0)
        service_fail("out of memory");
    stream->closed = true;
    stream->close_code = code;
    http2_flush(stream->session);
}

void http2_release(struct http2_stream *stream, uint32_t code)
{
    http2_reset(stream, code);
    http2_remove_stream(stream);
}
