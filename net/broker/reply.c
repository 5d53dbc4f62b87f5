#include "net/broker/reply.h"

#include "base/alloc.h"
#include "net/broker/enforce.h"
#include "net/broker/excuse.h"
#include "policy/advice.h"

static const struct wording {
    const char *status, *reason;
} wordings[] = {
    [FAILURE_DENIED] = {"403", "Forbidden"},
    [FAILURE_UPSTREAM] = {"502", "Bad Gateway"},
    [FAILURE_TIMEOUT] = {"504", "Gateway Timeout"},
};

static bool send_to_client(struct request *request, uint32_t type, struct piece payload)
{
    request->main->deadline = 0;
    if (exchange_send(&request->connection->client, type, payload))
        return true;

    if (errno == EPIPE) {
        request->connection->presence = CLIENT_GONE;

        /* A client that knows the body's length may well have left before END. */
        if (type == EXCHANGE_END)
            return true;
        /* To hang up is a usual way to end a tunnel. */
        if (request->stage == STAGE_TUNNEL)
            return false;
    }
    return give_up(&request->failure, "the client went away");
}

bool reply_head(struct request *request, struct piece encoded_head)
{
    request->stage = MAX(request->stage, STAGE_ANSWERED);
    return send_to_client(request, EXCHANGE_RESPONSE, encoded_head);
}

bool reply_data(struct request *request, struct piece data)
{
    while (data.size)
        if (!send_to_client(request, EXCHANGE_DATA, piece_take(&data, EXCHANGE_PAYLOAD_MAX)))
            return false;
    return true;
}

bool reply_end(struct request *request)
{
    return send_to_client(request, EXCHANGE_END, (struct piece){0});
}

static bool reply_whole(struct request *request, const struct head *head, struct piece body)
{
    CLEANUP(buffer_free) struct buffer encoded = {0};
    head_encode(head, &encoded);

    if (!reply_head(request, (struct piece){encoded.data, encoded.size}))
        return false;
    if (head->length == HTTP_NO_BODY)
        return true;

    if (!reply_data(request, body))
        return false;
    return reply_end(request);
}

/* Takes the reference to `facts`. */
static bool reply_excuse(struct request *request, enum failure_kind kind, const char *outcome,
                         const char *message, json_t *facts)
{
    const struct route *route = request->connection->route;
    const struct excuse excuse = {kind == FAILURE_DENIED, message, facts};
    CLEANUP(buffer_free) struct buffer text = {0};
    const char *media_type =
        excuse_write(&text, &excuse, &request->head, route ? route->grant : NULL);
    json_decref(facts);

    struct head head = {
        .status = wordings[kind].status,
        .reason = wordings[kind].reason,
        .length = strcmp(request->head.method, "HEAD") == 0 ? HTTP_NO_BODY : (int64_t)text.size,
    };
    head_add(&head, "Content-Type", media_type);
    head_add(&head, EXCHANGE_OUTCOME_HEADER, outcome);
    return reply_whole(request, &head, (struct piece){text.data, text.size});
}

/* A request that has been cut still gets its answer, if anybody is there to wait for. */
static void resume_for_reply(struct request *request)
{
    request->main->cancelled = request->connection->presence == CLIENT_GONE;
}

static char *make_advice(const struct request *request)
{
    if (!request->decision.grantable)
        return NULL;

    struct question question = request_question(request);
    return advice_for_request(request->connection->route->grant, &question);
}

bool reply_failure(struct request *request)
{
    enum stage reached = request->stage;
    CLEANUP(free_text) char *advice = make_advice(request);
    bool denied = enforce_log_failure(request, advice);

    enum failure_kind kind = request->failure.kind;
    resume_for_reply(request);

    if (reached >= STAGE_ANSWERED)
        return false;

    const char *outcome = "denied";
    if (!denied) {
        outcome = reached == STAGE_SENT ? "unknown" : "not-sent";
        kind = MAX(kind, FAILURE_UPSTREAM);
    }

    const char *reason = request->failure.reason.text;
    json_t *body =
        json_pack("{ss ss ss ss ss*}", "error", denied ? "denied" : "upstream", "method",
                  request->head.method, "url", request->url.data, "reason", reason, "spec", advice);
    CLEANUP(free_text)
    char *message = xasprintf("cordon: %s %s %s: %s%s%s", denied ? "denied" : "could not complete",
                              request->head.method, request->url.data, reason,
                              advice ? ADVICE_HEADING : "", advice ?: "");
    return reply_excuse(request, kind, outcome, message, body);
}

bool reply_planned(struct request *request)
{
    json_int_t id = json_get_integer(request->approval.verdict, "plan_id");
    request->stage = STAGE_OVER;
    resume_for_reply(request);

    CLEANUP(free_text) char *message = xasprintf("cordon: planned as write %lld, and not sent", id);
    return reply_excuse(request, FAILURE_DENIED, "planned", message,
                        json_pack("{ss sI}", "error", "planned", "id", id));
}

bool reply_to_probe(struct request *request)
{
    const struct head head = {.status = "200", .reason = "OK", .length = 0};

    json_t *record = request_record(request, "answered");
    json_set_text(record, "reason", "it is git's empty probe, and was not sent");
    request->stage = STAGE_OVER;
    request_log(request, LOG_AND_WAIT, "request", record);

    return reply_whole(request, &head, (struct piece){0});
}
