/*
 * Each stream gets a fiber, and a channel to the broker all to itself. So the broker sees what it
 * would see of a connection that spoke HTTP/1.1: a stream that waits for approval holds up no
 * other, and one that the guest resets has its channel closed, which calls the request off.
 *
 * A channel that has served a whole exchange is kept for a later stream. The session's own channel
 * carries no request, only the report of a fault in the connection as a whole.
 *
 * net/http2/session.c has the bounds on what a hostile guest can do here.
 */
#include "net/gateway/http2.h"

#include "base/alloc.h"
#include "net/http2/head.h"
#include "net/http2/stream.h"

/* They count among the broker's connections. */
#define IDLE_CHANNELS_MAX (EXCHANGE_CONNECTIONS_MAX / 4)

struct http2 {
    struct session *session;
    struct http2_session protocol;
    int idle[IDLE_CHANNELS_MAX];
    size_t idle_count;
};

/* One stream, joined to one channel. */
struct call {
    struct http2 *http;
    struct http2_stream *stream;
    struct fiber *sender;
    bool request_sent; /* all of it */
    struct exchange *broker;
};

static bool take_channel(struct http2 *http, struct exchange *broker)
{
    struct http2_totals *totals = http->session->http2;
    if (http->idle_count) {
        broker->fd = http->idle[--http->idle_count];
        totals->idle_channels--;
        return true;
    }

    enum scheme scheme;
    totals->channels++;
    if (!session_open_channel(http->session, broker, &scheme))
        return false;
    return exchange_send(broker, EXCHANGE_HTTP2, (struct piece){0});
}

static void return_channel(struct http2 *http, int channel, bool reusable)
{
    struct http2_totals *totals = http->session->http2;
    if (reusable && totals->idle_channels < IDLE_CHANNELS_MAX) {
        http->idle[http->idle_count++] = channel;
        totals->idle_channels++;
        return;
    }

    totals->channels--;
    close_fd(&channel);
}

static void run_sender(void *argument)
{
    struct call *call = argument;

    for (;;) {
        struct piece data;
        if (!http2_read(call->stream, &data))
            return;
        if (!data.size)
            break;
        if (!exchange_send(call->broker, EXCHANGE_DATA, data))
            return;
    }

    const struct buffer *trailers = &call->stream->trailers;
    call->request_sent =
        exchange_send(call->broker, EXCHANGE_END, (struct piece){trailers->data, trailers->size});
}

static bool send_request(struct call *call, const struct head *request)
{
    CLEANUP(buffer_free) struct buffer typed = {0};
    head_encode(request, &typed);
    if (!exchange_send(call->broker, EXCHANGE_REQUEST, (struct piece){typed.data, typed.size}))
        return false;

    if (request->length == HTTP_NO_BODY) {
        call->request_sent = true;
        return true;
    }
    if (head_lists(request, "Expect", "100-continue"))
        http2_send_continue(call->stream);
    fiber_start(run_sender, call, &call->sender);
    return true;
}

/* Takes the END that has just come. */
static bool relay_end(struct call *call)
{
    struct head trailers;
    if (!fields_decode(&trailers, call->broker->payload) || call->stream->closed)
        return false;

    http2_end(call->stream, &trailers);
    return true;
}

static bool relay_body(struct call *call)
{
    while (exchange_receive(call->broker)) {
        if (call->broker->type != EXCHANGE_DATA)
            return relay_end(call);
        if (!http2_write(call->stream, call->broker->payload))
            return false;
    }
    return false;
}

/* Without trailers the head must itself end the stream, for gRPC to look for a status in it. */
static bool relay_empty_response(struct call *call, const struct head *response)
{
    if (!exchange_receive(call->broker) || call->broker->type != EXCHANGE_END)
        return false;

    bool last = call->broker->payload.size == 0;
    if (!http2_send_response(call->stream, response, last))
        return false;
    if (last)
        return true;
    return relay_end(call);
}

/* Returns whether all of the response came from the broker. */
static bool relay_response(struct call *call)
{
    if (!exchange_receive(call->broker))
        return false;

    CLEANUP(buffer_free) struct buffer text = {0};
    struct head response;
    buffer_append(&text, call->broker->payload.data, call->broker->payload.size);
    if (!head_decode(&response, text.data, text.size))
        return false;

    if (response.length == HTTP_NO_BODY)
        return http2_send_response(call->stream, &response, true);
    if (response.length == 0)
        return relay_empty_response(call, &response);

    if (!http2_send_response(call->stream, &response, false))
        return false;
    return relay_body(call);
}

/* Returns whether the guest has a whole response. */
static bool forward(struct call *call)
{
    struct http2_stream *stream = call->stream;
    struct piece list = {stream->head.data, stream->head.size};
    CLEANUP(buffer_free) struct buffer cookies = {0};
    struct head request;

    const char *problem = http2_parse_request(&request, list, stream->head_only, &cookies);
    if (problem) {
        exchange_report_fault(call->broker, problem);
        http2_reset(stream, NGHTTP2_PROTOCOL_ERROR);
        return false;
    }

    if (!send_request(call, &request))
        return false;
    bool whole = relay_response(call);
    fiber_stop(&call->sender);
    return whole;
}

static void serve_stream(void *argument)
{
    struct exchange broker;
    struct call call = {.stream = argument, .broker = &broker};
    call.http = call.stream->session->user;

    /* A stream that was reset as soon as it was opened costs the broker nothing. */
    if (fiber_self()->cancelled) {
        http2_release(call.stream, NGHTTP2_CANCEL);
        return;
    }

    bool whole = false;
    if (take_channel(call.http, &broker))
        whole = forward(&call);
    else
        http2_reset(call.stream, NGHTTP2_REFUSED_STREAM);
    return_channel(call.http, broker.fd, whole && call.request_sent);

    /* RFC 9113 §8.1: after a whole response, NO_ERROR tells the guest to send no more. */
    if (whole)
        whole = http2_await_sent(call.stream);
    http2_release(call.stream, whole ? NGHTTP2_NO_ERROR : NGHTTP2_INTERNAL_ERROR);
}

static void start_stream(struct http2_stream *stream)
{
    stream->owner = fiber_start(serve_stream, stream, NULL);
}

static void report_fault(struct http2_session *protocol)
{
    const struct http2 *http = protocol->user;
    CLEANUP(free_text) char *reason = xasprintf("the task's HTTP/2 is bad: %s", protocol->fault);
    exchange_report_fault(&http->session->broker, reason);
}

enum session_end http2_serve(struct session *session)
{
    struct http2 http = {.session = session};
    http.protocol = (struct http2_session){
        .transport = &session->guest,
        .usage = &session->http2->usage,
        .writer = &session->connection->sender,
        .on_request = start_stream,
        .on_fault = report_fault,
        .user = &http,
    };

    http2_open(&http.protocol);
    http2_run(&http.protocol);
    nghttp2_session_del(http.protocol.library);

    for (size_t i = 0; i < http.idle_count; i++)
        return_channel(&http, http.idle[i], false);
    session->http2->idle_channels -= http.idle_count;

    /* Each stream has its own end, so a close hides no cut. */
    return SESSION_CLOSE;
}
