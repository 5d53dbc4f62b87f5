/* What goes to the client: a server's answer as it comes, with every echo of a secret hidden. */
#include <zlib.h>

#include "net/broker/broker.h"

#define GZIP_OR_ZLIB      (32 + MAX_WBITS)
#define DRY_RUN_SHOWN_MAX (16 * KIB)

static bool deliver(struct request *request, uint32_t type, struct piece payload)
{
    /* The guest may read as slowly as it likes. */
    request->main->deadline = 0;
    if (request->capture && type == EXCHANGE_DATA) {
        struct piece shown = piece_take(&payload, DRY_RUN_SHOWN_MAX - request->capture->size);
        buffer_append(request->capture, shown.data, shown.size);
        return !payload.size;
    }
    /* A client that knows the body's length may well have left before END. */
    return request->capture || exchange_send(request->client, type, payload) ||
           (type == EXCHANGE_END && errno == EPIPE) || give_up(request, "the client went away");
}

static bool deliver_body(struct request *request, struct redactor *redactor, struct piece input)
{
    for (struct piece data = redactor_feed(redactor, input); data.size;)
        if (!deliver(request, EXCHANGE_DATA, piece_take(&data, EXCHANGE_PAYLOAD_MAX)))
            return false;
    return input.size || deliver(request, EXCHANGE_END, input);
}

static bool deliver_head(struct request *request, const struct head *head)
{
    CLEANUP(buffer_free) struct buffer typed = {0};
    CLEANUP(redactor_free) struct redactor redactor = {request->route->needles, .eager = true};
    head_encode(head, &typed);
    size_t length = strlen(typed.data); /* which must stay a number */
    struct piece rest = {typed.data + length, typed.size - length};
    memmove(typed.data + length, redactor_feed(&redactor, rest).data, rest.size);
    request->answered = !request->capture;
    request->committed = false;
    return deliver(request, EXCHANGE_RESPONSE, (struct piece){typed.data, typed.size});
}

static bool decompress(struct request *request, struct redactor *redactor, z_stream *inflater,
                       struct piece input)
{
    char room[EXCHANGE_PAYLOAD_MAX];
    inflater->next_in = (Bytef *)input.data;
    inflater->avail_in = (uInt)input.size;
    do {
        inflater->next_out = (Bytef *)room;
        inflater->avail_out = sizeof room;
        int result = inflate(inflater, Z_SYNC_FLUSH);
        /* gzip allows one stream after another. */
        if (result == Z_STREAM_END ? inflateReset(inflater) != Z_OK
                                   : result != Z_OK && result != Z_BUF_ERROR)
            return give_up(request, "the answer's compression is broken");
        struct piece plain = {room, sizeof room - inflater->avail_out};
        if (plain.size && !deliver_body(request, redactor, plain))
            return false;
        fiber_yield();
    } while ((inflater->avail_in || !inflater->avail_out) && !request->main->cancelled);
    return true;
}

static bool relay_body(struct request *request, struct body body, bool compressed)
{
    CLEANUP(redactor_free) struct redactor redactor = {.needles = request->route->needles};
    CLEANUP(inflateEnd) z_stream inflater = {0};
    if (compressed && inflateInit2(&inflater, GZIP_OR_ZLIB) != Z_OK)
        return give_up(request, "there is no memory to undo the answer's compression");
    /* A stream of events may be silent for as long as it likes. A body of known length may not. */
    bool timed = body.state == BODY_DATA || request->capture;
    for (struct piece data;;) {
        fiber_set_timeout(request->main, timed ? request->route->timeout_ms : 0);
        if (!stream_read_body(request->upstream, &body, &data))
            return upstream_fail(request, "the answer broke off");
        /* total_in counts from the end of the last whole stream. */
        if (!data.size && (request->failure || inflater.total_in))
            return give_up(request, "the answer's compression broke off");
        if (!data.size)
            return deliver_body(request, &redactor, data);
        if (!request_spend(request, data.size) ||
            !(compressed ? decompress(request, &redactor, &inflater, data)
                         : deliver_body(request, &redactor, data)))
            return false;
    }
}

bool response_relay(struct request *request, struct head *response)
{
    request->status = (int)strtol(response->status, NULL, 10);
    request_log(request, request->committed ? LOG_AND_WAIT : LOG_AND_GO, "response",
                json_pack("{si so*}", "status", request->status, "dry_run",
                          request->capture ? json_true() : NULL));
    struct body body = body_begin(response);

    /* The server was asked not to compress. If it did, the answer is undone or not passed on. */
    const char *coding = head_find(response, "Content-Encoding");
    bool compressed = json_object_size(request->route->needles) && body.state != BODY_DONE &&
                      coding && strcasecmp(coding, "identity") != 0;
    if (compressed && strcasecmp(coding, "gzip") != 0 && strcasecmp(coding, "x-gzip") != 0 &&
        strcasecmp(coding, "deflate") != 0)
        give_up(request,
                "the answer is compressed in a way that cannot be searched for the secret");
    if (compressed) {
        head_remove(response, "Content-Encoding");
        response->length = HTTP_UNKNOWN_LENGTH;
    }

    head_remove_hop_fields(response);
    head_remove(response, EXCHANGE_OUTCOME_HEADER);
    head_remove(response, "Alt-Svc"); /* would send clients to HTTP/3 */
    if (response->length != HTTP_NO_BODY)
        head_remove(response, "Content-Length");
    if (request->status == 101) {
        head_add(response, "Connection", "Upgrade");
        head_add(response, "Upgrade", "websocket");
    }
    return !request->failure && deliver_head(request, response) &&
           (response->length == HTTP_NO_BODY || relay_body(request, body, compressed));
}

bool response_relay_tunnel(struct request *request)
{
    struct stream *upstream = request->upstream;
    /* To hold bytes back would stall a dialogue, and tell the guest that they begin a secret. */
    CLEANUP(redactor_free) struct redactor redactor = {request->route->needles, .eager = true};
    while ((upstream->unread.size || stream_fill(upstream)) &&
           request_spend(request, upstream->unread.size)) {
        struct piece data = redactor_feed(&redactor, piece_take(&upstream->unread, SIZE_MAX));
        if (!exchange_send(request->client, EXCHANGE_DATA, data))
            return true;
    }
    if (upstream->ended)
        exchange_send(request->client, EXCHANGE_END, (struct piece){0});
    return upstream->ended;
}

bool response_own(struct request *request, enum failure failure, const char *outcome, json_t *body)
{
    static const char *const lines[][2] = {[FAILURE_DENIED] = {"403", "Forbidden"},
                                           [FAILURE_UPSTREAM] = {"502", "Bad Gateway"},
                                           [FAILURE_TIMEOUT] = {"504", "Gateway Timeout"}};
    CLEANUP(buffer_free) struct buffer text = {0};
    json_append_line(&text, body);
    json_decref(body);
    bool bodiless = strcmp(request->head.method, "HEAD") == 0;
    struct head head = {.status = lines[failure][0],
                        .reason = lines[failure][1],
                        .length = bodiless ? HTTP_NO_BODY : (int64_t)text.size};
    head_add(&head, "Content-Type", "application/json");
    head_add(&head, EXCHANGE_OUTCOME_HEADER, outcome);
    request->main->cancelled = false;
    return deliver_head(request, &head) &&
           (bodiless || (deliver(request, EXCHANGE_DATA, (struct piece){text.data, text.size}) &&
                         deliver(request, EXCHANGE_END, (struct piece){0})));
}
