/*
 * nghttp2 parses frames, keeps HPACK's tables and the windows, and refuses malformed messages
 * (RFC 9113 §8.1.1). This file feeds it bytes, and stores what it reports in streams.
 *
 * The peer is hostile, so all that it can make us hold or do has a bound:
 *
 *   data                   each stream's window
 *   streams                HTTP2_STREAMS_MAX, and EXCHANGE_CONNECTIONS_MAX in the whole process
 *   a block of headers     CONTINUATIONS_MAX frames, and HEAD_SIZE_MAX once HPACK has expanded it
 *   frames of no use       `credit`, which time and real work earn
 *   answers it won't read  QUEUED_FRAMES_MAX
 */
#include "net/http2/session.h"

#include "base/alloc.h"
#include "net/service.h"

#define STREAM_WINDOW     (128 * KIB)
#define CONNECTION_WINDOW (1 * GIB)
#define CONTINUATIONS_MAX 8
#define QUEUED_FRAMES_MAX 4096
#define CREDIT_MAX        1000
#define CREDIT_PER_SECOND 100
#define CREDIT_PER_FRAME  2 /* gRPC may send a PING and SETTINGS for each message */
#define FAREWELL_MS       1000

static struct http2_stream *find_stream(const struct http2_session *session, int32_t id)
{
    return nghttp2_session_get_stream_user_data(session->library, id);
}

struct http2_stream *http2_add_stream(struct http2_session *session)
{
    struct http2_stream *stream = xcalloc(1, sizeof *stream);
    stream->session = session;

    LIST_INSERT_HEAD(&session->streams, stream, peers);
    session->stream_count++;
    session->usage->streams++;
    return stream;
}

void http2_remove_stream(struct http2_stream *stream)
{
    struct http2_session *session = stream->session;
    nghttp2_session_set_stream_user_data(session->library, stream->id, NULL);

    LIST_REMOVE(stream, peers);
    session->stream_count--;
    session->usage->streams--;
    if (stream->wide)
        session->usage->wide_windows--;
    if (session->state == HTTP2_ENDED)
        fiber_wake(session->reader);

    buffer_free(&stream->head);
    buffer_free(&stream->trailers);
    buffer_free(&stream->arrived);
    buffer_free(&stream->taken);
    buffer_free(&stream->unsent);
    buffer_free(&stream->unsent_trailers);
    free(stream);
}

static void close_stream(struct http2_stream *stream, uint32_t code)
{
    /* A server's stream has no owner until its head is whole. */
    if (stream->session->on_request && stream->input == HTTP2_INPUT_HEAD) {
        http2_remove_stream(stream);
        return;
    }

    stream->closed = true;
    stream->close_code = code;
    if (stream->output != HTTP2_OUTPUT_ENDED)
        fiber_cancel(stream->owner);
    fiber_wake(stream->reader);
    fiber_wake(stream->writer);
}

static void note_fault(struct http2_session *session, const char *fault)
{
    if (session->fault)
        return;

    session->fault = fault;
    if (session->on_fault)
        session->on_fault(session);
}

static void earn_credit(struct http2_session *session, int64_t amount)
{
    session->credit = MIN(session->credit + amount, CREDIT_MAX);
}

static bool spend_credit(struct http2_session *session)
{
    uint64_t seconds = (loop_now() - session->credited_at) / NS_PER_SECOND;
    session->credited_at += seconds * NS_PER_SECOND;
    earn_credit(session, (int64_t)seconds * CREDIT_PER_SECOND);

    session->credit--;
    return session->credit >= 0;
}

/* Callbacks, which nghttp2 makes from within mem_recv and mem_send. None of them waits. */

static int on_begin_frame(nghttp2_session *library, const nghttp2_frame_hd *frame, void *user)
{
    (void)library;
    struct http2_session *session = user;

    session->continuations = frame->type == NGHTTP2_CONTINUATION ? session->continuations + 1 : 0;
    if (session->continuations > CONTINUATIONS_MAX) {
        note_fault(session, "a block of headers goes on for too many CONTINUATION frames");
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    }

    if (frame->type == NGHTTP2_DATA && frame->length) {
        earn_credit(session, CREDIT_PER_FRAME);
        return 0;
    }
    if (frame->type == NGHTTP2_WINDOW_UPDATE || spend_credit(session))
        return 0;

    note_fault(session, "there is a flood of frames that lead to no request or answer");
    return NGHTTP2_ERR_CALLBACK_FAILURE;
}

static int on_begin_headers(nghttp2_session *library, const nghttp2_frame *frame, void *user)
{
    struct http2_session *session = user;
    if (frame->hd.type != NGHTTP2_HEADERS || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;

    /* A stream that has been reset still counts, until its owner has let go of it. */
    if (session->usage->streams >= EXCHANGE_CONNECTIONS_MAX) {
        nghttp2_submit_rst_stream(library, 0, frame->hd.stream_id, NGHTTP2_REFUSED_STREAM);
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }

    struct http2_stream *stream = http2_add_stream(session);
    stream->id = frame->hd.stream_id;
    nghttp2_session_set_stream_user_data(library, stream->id, stream);
    return 0;
}

/* nghttp2 has seen that neither text holds a NUL, a CR or an LF, and has put a NUL after each. */
static int on_header(nghttp2_session *library, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags,
                     void *user)
{
    (void)library, (void)flags;
    struct http2_session *session = user;
    struct http2_stream *stream = find_stream(session, frame->hd.stream_id);
    if (!stream)
        return 0;

    struct buffer *list = stream->input == HTTP2_INPUT_HEAD ? &stream->head : &stream->trailers;
    if (list->size + name_size + value_size + 2 > HEAD_SIZE_MAX) {
        note_fault(session, "the headers are longer than 32 KiB");
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }

    /* RFC 9110 §5.5: blanks around a value are no part of it. */
    while (value_size && (value[value_size - 1] == ' ' || value[value_size - 1] == '\t'))
        value_size--;
    size_t blanks = MIN(strspn((const char *)value, " \t"), value_size);

    buffer_append(list, name, name_size + 1);
    buffer_append(list, value + blanks, value_size - blanks);
    buffer_append(list, "", 1);
    return 0;
}

static int on_data(nghttp2_session *library, uint8_t flags, int32_t id, const uint8_t *data,
                   size_t size, void *user)
{
    (void)flags;
    nghttp2_session_consume_connection(library, size);

    struct http2_stream *stream = find_stream(user, id);
    if (stream) {
        buffer_append(&stream->arrived, data, size);
        fiber_wake(stream->reader);
    }
    return 0;
}

static bool is_interim_response(const struct buffer *head)
{
    static const char start[] = ":status\0"
                                "1";
    return head->size >= sizeof start && memcmp(head->data, start, sizeof start - 1) == 0;
}

static void take_head(struct http2_stream *stream, bool last)
{
    if (is_interim_response(&stream->head)) {
        stream->head.size = 0;
        return;
    }

    stream->input = HTTP2_INPUT_BODY;
    stream->head_only = last;
    if (stream->session->on_request)
        stream->session->on_request(stream);
    else
        earn_credit(stream->session, CREDIT_PER_FRAME);
}

static int on_frame(nghttp2_session *library, const nghttp2_frame *frame, void *user)
{
    (void)library;
    struct http2_session *session = user;
    if (frame->hd.type == NGHTTP2_SETTINGS && session->state == HTTP2_STARTING) {
        session->state = HTTP2_OPEN;
        fiber_wake(session->watcher);
    }

    struct http2_stream *stream = find_stream(session, frame->hd.stream_id);
    if (!stream || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
        return 0;

    bool last = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    if (stream->input == HTTP2_INPUT_HEAD)
        take_head(stream, last);
    if (last)
        stream->input = HTTP2_INPUT_ENDED;
    fiber_wake(stream->reader);
    return 0;
}

static int on_invalid_frame(nghttp2_session *library, const nghttp2_frame *frame, int error,
                            void *user)
{
    (void)library, (void)frame;
    note_fault(user, nghttp2_strerror(error));
    return 0;
}

static int on_frame_sent(nghttp2_session *library, const nghttp2_frame *frame, void *user)
{
    (void)library;
    if (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA)
        return 0;
    earn_credit(user, CREDIT_PER_FRAME);

    struct http2_stream *stream = find_stream(user, frame->hd.stream_id);
    if (stream && (frame->hd.flags & NGHTTP2_FLAG_END_STREAM)) {
        stream->output = HTTP2_OUTPUT_ENDED;
        fiber_wake(stream->writer);
    }
    return 0;
}

static int on_stream_closed(nghttp2_session *library, int32_t id, uint32_t code, void *user)
{
    (void)library;
    struct http2_stream *stream = find_stream(user, id);
    if (stream)
        close_stream(stream, code);
    return 0;
}

static nghttp2_session *make_library_session(struct http2_session *session)
{
    nghttp2_session_callbacks *callbacks;
    nghttp2_option *options;
    if (nghttp2_session_callbacks_new(&callbacks) != 0)
        service_fail("out of memory");
    if (nghttp2_option_new(&options) != 0)
        service_fail("out of memory");

    nghttp2_session_callbacks_set_on_begin_frame_callback(callbacks, on_begin_frame);
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_invalid_frame_recv_callback(callbacks, on_invalid_frame);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);

    /* A stream's window opens only as its data is taken. */
    nghttp2_option_set_no_auto_window_update(options, 1);
    nghttp2_option_set_no_closed_streams(options, 1);
    nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(options, 1);

    nghttp2_session *library;
    int result = session->on_request
                     ? nghttp2_session_server_new2(&library, callbacks, session, options)
                     : nghttp2_session_client_new2(&library, callbacks, session, options);
    if (result != 0)
        service_fail("out of memory");

    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);
    return library;
}

void http2_open(struct http2_session *session)
{
    static const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, HTTP2_STREAMS_MAX},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, STREAM_WINDOW},
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, HEAD_SIZE_MAX},
        {NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
    };

    session->library = make_library_session(session);
    session->credit = CREDIT_MAX;
    session->credited_at = loop_now();

    if (nghttp2_submit_settings(session->library, 0, settings, ARRAY_COUNT(settings)) != 0)
        service_fail("out of memory");
    if (nghttp2_session_set_local_window_size(session->library, 0, 0, CONNECTION_WINDOW) != 0)
        service_fail("out of memory");
}

void http2_flush(struct http2_session *session)
{
    if (nghttp2_session_want_write(session->library))
        fiber_wake(*session->writer);
}

/* Takes the frames that are ready, so that many small ones leave together. */
static bool gather_frames(struct http2_session *session, struct buffer *out)
{
    while (out->size < EXCHANGE_PAYLOAD_MAX * 3 / 4) {
        const uint8_t *bytes;
        ssize_t size = nghttp2_session_mem_send(session->library, &bytes);
        if (size <= 0)
            return size == 0;
        buffer_append(out, bytes, (size_t)size);
    }
    return true;
}

static void write_frames(void *argument)
{
    struct http2_session *session = argument;
    CLEANUP(buffer_free) struct buffer out = {0};

    while (gather_frames(session, &out)) {
        if (out.size) {
            if (!stream_write(session->transport, (struct piece){out.data, out.size}, 0))
                return;
            out.size = 0;
        } else if (session->state == HTTP2_ENDED || !nghttp2_session_want_read(session->library)) {
            break;
        } else if (!fiber_wait(-1, 0)) {
            return;
        }
    }
    fiber_cancel(session->reader);
}

/* False if the connection is to end. */
static bool take_frames(struct http2_session *session, struct piece bytes)
{
    nghttp2_session *library = session->library;
    ssize_t result = nghttp2_session_mem_recv(library, (const uint8_t *)bytes.data, bytes.size);
    if (result < 0) {
        note_fault(session, nghttp2_strerror((int)result));
        return false;
    }
    if (nghttp2_session_get_outbound_queue_size(library) > QUEUED_FRAMES_MAX) {
        note_fault(session, "there is a flood of frames, whose answers are not read");
        return false;
    }

    http2_flush(session);
    return true;
}

static void read_frames(struct http2_session *session)
{
    struct stream *transport = session->transport;
    do {
        if (!take_frames(session, piece_take(&transport->unread, transport->unread.size))) {
            nghttp2_session_terminate_session(session->library, NGHTTP2_ENHANCE_YOUR_CALM);
            return;
        }
    } while (stream_fill(transport));
}

static void end_session(struct http2_session *session)
{
    session->state = HTTP2_ENDED;
    fiber_wake(session->watcher);

    struct http2_stream *next;
    for (struct http2_stream *stream = LIST_FIRST(&session->streams); stream; stream = next) {
        next = LIST_NEXT(stream, peers);
        if (!stream->closed)
            close_stream(stream, NGHTTP2_CONNECT_ERROR);
    }
}

void http2_run(struct http2_session *session)
{
    session->reader = fiber_self();
    if (session->state != HTTP2_ENDED) {
        fiber_start(write_frames, session, session->writer);
        read_frames(session);
    }
    end_session(session);

    /* The writer may have a GOAWAY to send, to a peer that may not be reading. */
    if (*session->writer) {
        fiber_set_timeout(*session->writer, FAREWELL_MS);
        fiber_wake(*session->writer);
    }
    while (*session->writer || session->stream_count)
        fiber_park(-1, 0);
}

void http2_close(struct http2_session *session)
{
    nghttp2_session_terminate_session(session->library, NGHTTP2_NO_ERROR);
    end_session(session);
    fiber_cancel(session->reader);
}

void http2_abort(struct http2_session *session)
{
    end_session(session);
    fiber_cancel(*session->writer);
    fiber_cancel(session->reader);
}

bool http2_has_room(const struct http2_session *session)
{
    if (session->state == HTTP2_ENDED || !nghttp2_session_check_request_allowed(session->library))
        return false;

    uint32_t most = nghttp2_session_get_remote_settings(session->library,
                                                        NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
    return session->stream_count < MIN(most, HTTP2_STREAMS_MAX);
}
