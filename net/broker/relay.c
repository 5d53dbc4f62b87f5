#include "net/broker/relay.h"

#include "base/alloc.h"
#include "net/broker/echo/screen.h"
#include "net/broker/enforce.h"
#include "net/broker/reply.h"

#define DRY_RUN_SHOWN_MAX (16 * KIB)
#define CHECKED_FIRST_MAX (256 * KIB)

enum delivery {
    DELIVER_AS_IT_COMES,
    /* A small body that may have to be withheld is searched first, so the client can be told why.
     */
    DELIVER_WHEN_WHOLE,
    DELIVER_NOTHING, /* a dry run, whose body stays in the screen */
};

struct relay {
    struct request *request;
    enum delivery delivery;
    struct screen screen;
    bool told_of_masking;
};

static struct relay relay_begin(struct request *request, enum delivery delivery)
{
    return (struct relay){
        .request = request,
        .delivery = delivery,
        .screen.secrets = &request->connection->route->keeper.hidden,
    };
}

static void relay_free(struct relay *relay)
{
    screen_free(&relay->screen);
}

/* The record is in the log before the changed bytes go on. The operator is told once. */
static void log_masking(struct relay *relay, uint64_t bytes)
{
    json_t *record = json_pack("{sI}", "bytes", (json_int_t)bytes);
    if (!relay->told_of_masking) {
        CLEANUP(free_text) char *subject = request_describe(relay->request);
        json_t *notice = json_sprintf("masked the grant's secret in the answer to %s", subject);
        json_object_set_new(record, "notice", notice);
    }

    relay->told_of_masking = true;
    request_log(relay->request, LOG_AND_WAIT, "redaction", record);
}

/* Follows each call on the screen. False if the answer is to go no further. */
static bool heed_screen(struct relay *relay, const char *problem)
{
    struct failure *failure = &relay->request->failure;
    if (problem)
        return give_up(failure, "the answer is withheld: %s", problem);

    uint64_t masked = screen_take_masked(&relay->screen);
    if (masked)
        log_masking(relay, masked);
    return failure->kind == FAILURE_NONE;
}

static bool deliver(struct relay *relay)
{
    struct buffer *out = &relay->screen.out;
    struct piece data = {out->data, out->size};

    out->size = 0;
    return reply_data(relay->request, data);
}

static bool pass_on(struct relay *relay, struct piece data)
{
    if (!enforce_spend(relay->request, data.size))
        return false;

    /* With nothing to search for, a copy would be wasted. */
    if (relay->delivery == DELIVER_AS_IT_COMES && !relay->screen.secrets->count)
        return reply_data(relay->request, data);

    while (data.size) {
        if (!heed_screen(relay, screen_feed(&relay->screen, &data)))
            return false;
        /* Little input can unpack to very much, and others must get their turn. */
        if (relay->screen.mode != SCREEN_PLAIN)
            fiber_yield();
    }

    if (relay->delivery == DELIVER_AS_IT_COMES)
        return deliver(relay);
    return relay->delivery != DELIVER_NOTHING || relay->screen.out.size <= DRY_RUN_SHOWN_MAX;
}

static bool relay_body(struct relay *relay, struct transfer *transfer)
{
    struct request *request = relay->request;

    /* A stream of events may be silent for as long as it likes. A body of known length may not. */
    bool timed = transfer->response.length >= 0 || relay->delivery == DELIVER_NOTHING;
    uint64_t patience_ms = timed ? request->connection->route->dialler.timeout_ms : 0;

    for (;;) {
        struct piece data;
        fiber_set_timeout(request->main, patience_ms);
        if (!stream_read_body(transfer->server, &transfer->body, &data))
            return send_fail(transfer, "the answer broke off");

        if (!data.size)
            return heed_screen(relay, screen_finish(&relay->screen));
        if (!pass_on(relay, data))
            return false;
    }
}

static void remove_unrelayed_fields(struct head *head)
{
    head_remove_hop_fields(head);
    head_remove(head, EXCHANGE_OUTCOME_HEADER); /* a server must not speak for the broker */
    head_remove(head, "Alt-Svc");               /* would send clients to HTTP/3 */

    /* In the answer to HEAD it describes a body that is not there, and stays. */
    if (head->length != HTTP_NO_BODY)
        head_remove(head, "Content-Length");
}

static bool prepare_head(struct relay *relay, const struct head *response, struct buffer *encoded)
{
    struct head head = *response;
    remove_unrelayed_fields(&head);
    if (strcmp(head.status, "101") == 0) {
        head_add(&head, "Connection", "Upgrade");
        head_add(&head, "Upgrade", "websocket");
    }
    head_encode(&head, encoded);

    /* The length and the status come first, and must stay numbers. */
    size_t numbers = strlen(encoded->data) + 1 + strlen(head.status);
    return heed_screen(
        relay, screen_fields(&relay->screen, encoded->data + numbers, encoded->size - numbers));
}

static void log_status(const struct request *request, const struct head *response, bool dry_run)
{
    json_t *record = json_pack("{si}", "status", (int)strtol(response->status, NULL, 10));
    if (dry_run)
        json_object_set_new(record, "dry_run", json_true());

    /* The task must not learn a write's outcome before the log has it. */
    request_log(request, request_is_committed(request) ? LOG_AND_WAIT : LOG_AND_GO, "response",
                record);
}

bool relay_answer(struct transfer *transfer)
{
    struct request *request = transfer->request;
    const struct head *response = &transfer->response;
    CLEANUP(relay_free) struct relay relay = relay_begin(request, DELIVER_AS_IT_COMES);
    CLEANUP(buffer_free) struct buffer encoded = {0};

    log_status(request, response, false);
    if (!heed_screen(&relay, screen_begin(&relay.screen, response)))
        return false;
    if (!prepare_head(&relay, response, &encoded))
        return false;

    struct piece head = {encoded.data, encoded.size};
    if (response->length == HTTP_NO_BODY)
        return reply_head(request, head);

    bool small = response->length >= 0 && response->length <= (int64_t)CHECKED_FIRST_MAX;
    if (small && screen_may_withhold(&relay.screen))
        relay.delivery = DELIVER_WHEN_WHOLE;
    else if (!reply_head(request, head))
        return false;

    if (!relay_body(&relay, transfer))
        return false;
    if (relay.delivery == DELIVER_WHEN_WHOLE && !reply_head(request, head))
        return false;

    if (!deliver(&relay))
        return false;
    return reply_end(request);
}

bool relay_to_buffer(struct transfer *transfer, struct buffer *body)
{
    const struct head *response = &transfer->response;
    CLEANUP(relay_free) struct relay relay = relay_begin(transfer->request, DELIVER_NOTHING);

    log_status(transfer->request, response, true);
    if (!heed_screen(&relay, screen_begin(&relay.screen, response)))
        return false;
    if (response->length == HTTP_NO_BODY)
        return true;

    bool whole = relay_body(&relay, transfer);
    const struct buffer *out = &relay.screen.out;
    buffer_append(body, out->data, MIN(out->size, DRY_RUN_SHOWN_MAX));
    return whole && out->size <= DRY_RUN_SHOWN_MAX;
}

bool relay_tunnel(struct request *request)
{
    static const struct head switched = {.status = "101", .length = HTTP_NO_BODY};
    CLEANUP(relay_free) struct relay relay = relay_begin(request, DELIVER_AS_IT_COMES);
    struct stream *server = &request->connection->server;

    if (!heed_screen(&relay, screen_begin(&relay.screen, &switched)))
        return false;
    do {
        if (!pass_on(&relay, piece_take(&server->unread, server->unread.size)))
            return false;
    } while (stream_fill(server));

    if (!server->ended)
        return false;
    if (!heed_screen(&relay, screen_finish(&relay.screen)))
        return false;
    if (!deliver(&relay))
        return false;
    return reply_end(request);
}
