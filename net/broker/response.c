/* Passes a server's answer on as it comes, with every echo of the grant's secrets hidden. */
#include <string.h>
#include <zlib.h>

#include "net/broker/request.h"

#define GZIP_OR_ZLIB (32 + MAX_WBITS)

struct relay {
    struct request *request;
    struct redactor redactor;
    bool compressed;
    z_stream inflater;
    bool inflated_whole; /* what has been inflated ends where a compressed stream does */
};

static bool deliver(struct request *request, uint32_t type, const char *bytes, size_t size)
{
    struct connection *connection = request->connection;
    if (request->capture) {
        size_t room = DRY_RUN_SHOWN_MAX - request->capture->size;
        if (type == EXCHANGE_DATA)
            buffer_append(request->capture, bytes, MIN(size, room));
        return type != EXCHANGE_DATA || size <= room;
    }
    /* The guest may read as slowly as it likes. */
    connection->main->deadline = 0;
    request->answered = true;
    connection->committed = false;
    return exchange_send(connection->main, connection->client, type, bytes, size) ||
           give_up(connection, "the client went away");
}

static bool redact(struct relay *relay, struct piece input)
{
    struct piece data = redactor_feed(&relay->redactor, input);
    for (size_t done = 0; done < data.size; done += EXCHANGE_PAYLOAD_MAX)
        if (!deliver(relay->request, EXCHANGE_DATA, data.data + done,
                     MIN(data.size - done, EXCHANGE_PAYLOAD_MAX)))
            return false;
    return true;
}

static bool decompress(struct relay *relay, struct piece input)
{
    struct connection *connection = relay->request->connection;
    z_stream *inflater = &relay->inflater;
    char room[EXCHANGE_PAYLOAD_MAX];
    inflater->next_in = (Bytef *)input.data;
    inflater->avail_in = (uInt)input.size;
    do {
        inflater->next_out = (Bytef *)room;
        inflater->avail_out = sizeof room;
        int result = inflate(inflater, Z_SYNC_FLUSH);
        if (result == Z_BUF_ERROR)
            break;
        /* gzip allows one stream after another. */
        relay->inflated_whole = result == Z_STREAM_END;
        if ((relay->inflated_whole ? inflateReset(inflater) : result) != Z_OK)
            return give_up(connection, "the answer's compression is broken");
        size_t size = sizeof room - inflater->avail_out;
        if (size && !redact(relay, (struct piece){room, size}))
            return false;
        fiber_yield(connection->main);
    } while ((inflater->avail_in || !inflater->avail_out) && !connection->main->cancelled);
    return true;
}

static bool relay_body(struct relay *relay, struct body body)
{
    struct connection *connection = relay->request->connection;
    /* A stream of events may be silent for as long as it likes. A body of known length may not. */
    uint64_t patience =
        body.state == BODY_DATA || relay->request->capture ? upstream_timeout_ms(connection) : 0;
    for (struct piece data;;) {
        fiber_set_timeout(connection->main, patience);
        if (!stream_read_body(&connection->upstream, connection->main, &body, &data))
            return upstream_fail(connection, "the answer broke off");
        if (!data.size)
            break;
        if (!connection_spend(connection, data.size) ||
            !(relay->compressed ? decompress(relay, data) : redact(relay, data)))
            return false;
    }
    if (connection->failure || !relay->inflated_whole)
        return give_up(connection, "the answer's compression broke off");
    return redact(relay, (struct piece){"", 0}) && deliver(relay->request, EXCHANGE_END, NULL, 0);
}

/* The server was asked not to compress. If it did, the answer is undone or not passed on. */
static bool undo_coding(struct relay *relay, struct head *response)
{
    size_t count;
    const char *coding = head_find(response, "Content-Encoding", &count);
    if (!relay->redactor.needles->count || !coding || response->length == HTTP_NO_BODY ||
        response->length == 0 || (count == 1 && strcasecmp(coding, "identity") == 0))
        return true;
    relay->compressed = count == 1 &&
                        (!strcasecmp(coding, "gzip") || !strcasecmp(coding, "x-gzip") ||
                         !strcasecmp(coding, "deflate")) &&
                        inflateInit2(&relay->inflater, GZIP_OR_ZLIB) == Z_OK;
    head_remove(response, "Content-Encoding");
    response->length = HTTP_UNKNOWN_LENGTH;
    return relay->compressed ||
           give_up(relay->request->connection,
                   "the answer is compressed in a way that cannot be searched for the secret");
}

static bool relay_head(struct relay *relay, struct head *response)
{
    head_remove_hop_fields(response);
    head_remove(response, EXCHANGE_OUTCOME_HEADER);
    head_remove(response, "Alt-Svc"); /* would send clients to HTTP/3 */
    if (response->length != HTTP_NO_BODY)
        head_remove(response, "Content-Length");
    if (relay->request->status == 101) {
        head_add(response, "Connection", "Upgrade");
        head_add(response, "Upgrade", "websocket");
    }
    struct buffer payload = {0};
    head_encode(response, &payload);
    size_t length_size = strlen(payload.data);
    needles_hide(relay->redactor.needles, payload.data + length_size, payload.size - length_size);
    bool sent = deliver(relay->request, EXCHANGE_RESPONSE, payload.data, payload.size);
    buffer_free(&payload);
    return sent;
}

bool response_relay(struct request *request, struct head *response)
{
    struct connection *connection = request->connection;
    request->status = (int)strtol(response->status, NULL, 10);
    connection_log(connection, connection->committed ? LOG_AND_WAIT : LOG_AND_GO, "response",
                   json_pack("{si so*}", "status", request->status, "dry_run",
                             request->capture ? json_true() : NULL));
    struct relay relay = {
        request, {.needles = &connection->route->wallet.needles}, .inflated_whole = true};
    struct body body = body_begin(response);
    bool relayed = !connection->failure && undo_coding(&relay, response) &&
                   relay_head(&relay, response) &&
                   (response->length == HTTP_NO_BODY || relay_body(&relay, body));
    if (relay.compressed)
        inflateEnd(&relay.inflater);
    buffer_free(&relay.redactor.window);
    return relayed;
}
