/*
 * A write that waits for its verdict. The request that is shown is the one in memory, which nothing
 * changes afterwards, and a verdict is used by the one fiber that holds it. So an approval covers
 * those bytes, once.
 */
#include <fcntl.h>

#include "base/text.h"
#include "net/broker/broker.h"
#include "policy/target.h"

#define REASON_MAX 400

static struct digest_text digest_request(const struct request *request)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    struct head head = request->head;
    head.length = (int64_t)request->body.size;
    buffer_printf(&text, "%s %s\r\n", head.method, request->url.data);
    head_write_fields(&head, &text);
    struct sha256 hash = sha256_begin();
    sha256_add(&hash, text.data, text.size);
    sha256_add(&hash, request->body.data, request->body.size);
    struct digest digest = sha256_end(&hash);
    return digest_format(&digest);
}

static const char *dry_run_refusal(const struct request *request)
{
    return decide_dry_run(&request->decision, request->head.method, request->head.target,
                          &request->body);
}

static bool ask(struct request *request)
{
    CLEANUP(close_fd) int file = memory_file("body", request->body.data, request->body.size);
    if (fcntl(file, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) != 0)
        return deny(request, "there is no memory to hold the write");
    json_t *headers = json_array();
    for (size_t i = 0; i < request->head.count; i++) {
        json_t *header = json_pack("{ss}", "name", request->head.fields[i].name);
        json_set_text(header, "value", request->head.fields[i].value);
        json_array_append_new(headers, header);
    }
    request->write_id = ++request->broker->last_write;
    control_send(json_pack("{ss sI ss ss ss ss so ss sb}", "type", "approval", "id",
                           request->write_id, "grant", request->route->grant->name, "rule",
                           request->decision.rule, "method", request->head.method, "url",
                           request->url.data, "headers", headers, "digest", request->digest.text,
                           "can_dry_run", !dry_run_refusal(request)),
                 file);
    return true;
}

static void run_dry(struct request *request, const json_t *order)
{
    const char *refusal = request->main->cancelled ? "the write is off" : dry_run_refusal(request);
    json_t *record = request_record(request, refusal ? "denied" : "allowed");
    json_set_text(record, refusal ? "reason" : "parameter", refusal ?: request->decision.dry_run);
    request_log(request, LOG_AND_SYNC, "dry_run", record);
    if (refusal) {
        control_answer(order, NULL, refusal);
        return;
    }

    /* The parameter comes first, where no limit on parameters and no bad escape can hide it. */
    CLEANUP(buffer_free) struct buffer target = {0}, answer = {0};
    const char *original = request->head.target, *query = target_query(original);
    buffer_printf(&target, "%.*s?%s%s%s", (int)strcspn(original, "?"), original,
                  request->decision.dry_run, *query ? "&" : "", query);
    request->head.target = target.data;
    request->capture = &answer;
    bool truncated = !forward_request(request);
    json_t *reply = json_pack("{si sb}", "status", request->status, "truncated", truncated);
    json_set_bytes(reply, "body", answer.data ?: "", answer.size);
    control_answer(order, reply, request->status ? NULL : request->reason.text);

    /* The write itself is as it was, unless it has been cut meanwhile. */
    request->head.target = original;
    request->capture = NULL;
    request->status = 0;
    request->sent = false;
    request->failure = request->main->cancelled ? request->failure : FAILURE_NONE;
    request->main->deadline = 0;
}

/* The whole body has come, so all that the client can still say is that it has gone. */
static bool client_waits(struct request *request)
{
    if (request->connection->guest_closed || fd_is_ready(request->client->fd, POLLIN))
        deny(request, "the client went away before the write was sent");
    return !request->failure;
}

static void await_verdict(struct request *request)
{
    for (;; fiber_park(request->client->fd, POLLIN)) {
        if (request->dry_run)
            run_dry(request, request->dry_run);
        json_decref(request->dry_run);
        request->dry_run = NULL;
        if (!client_waits(request) || request->verdict)
            return;
    }
}

static bool follow_verdict(struct request *request, json_int_t id)
{
    const json_t *verdict = request->verdict;
    if (!verdict)
        control_send(
            json_pack("{ss sI ss}", "type", "cancel", "id", id, "reason", request->reason.text),
            -1);
    if (json_text_is(verdict, "verdict", "plan")) {
        request_log(request, LOG_AND_WAIT, "request", request_record(request, "planned"));
        return false;
    }
    if (request->failure)
        return false;

    bool approved = json_text_is(verdict, "verdict", "approve");
    const char *reason = json_get_text(verdict, "reason");
    json_t *record = json_pack("{sI ss ss* ss* ss}", "write", id, "decision",
                               approved ? "approved" : "denied", "by", json_get_text(verdict, "by"),
                               "reason", reason, "digest", request->digest.text);
    if (approved)
        return request_admit(request, "approval", record) && client_waits(request);
    CLEANUP(buffer_free) struct buffer told = {0};
    buffer_append_text(&told, reason ? ": " : "");
    text_escape(&told, reason, reason ? strnlen(reason, REASON_MAX) : 0);
    deny(request, "the write was not approved%s", told.data);
    request_log(request, LOG_AND_WAIT, "approval", record);
    return false;
}

bool hold_for_approval(struct request *request)
{
    if (!request_may_begin(request))
        return false;
    if (request->broker->held_writes == NET_HELD_MAX)
        return exceed(request, "held_writes", "too many writes are waiting for approval");
    request->digest = digest_request(request);
    request->active = true;
    request->broker->held_writes++;
    request_log(request, LOG_AND_WAIT, "request", request_record(request, "held"));
    if (client_waits(request) && ask(request))
        await_verdict(request);
    json_int_t id = request->write_id;
    request->write_id = 0;
    request->broker->held_writes--;
    return id && follow_verdict(request, id);
}

bool hold_take(struct broker *broker, json_t *message, bool dry_run)
{
    json_int_t id = json_get_integer(message, "id");
    for (struct connection *at = LIST_FIRST(&broker->connections); at; at = LIST_NEXT(at, peers)) {
        struct request *request = at->request;
        if (request && id && request->write_id == id && !request->verdict &&
            !(dry_run && request->dry_run)) {
            *(dry_run ? &request->dry_run : &request->verdict) = json_incref(message);
            fiber_wake(request->main);
            return true;
        }
    }
    return false;
}
