/*
 * The request that is shown is the one in memory, which nothing changes afterwards, and a verdict
 * is used by the one fiber that holds it. So an approval covers those bytes, once.
 */
#include "net/broker/hold.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "base/text.h"
#include "net/broker/enforce.h"
#include "net/broker/relay.h"
#include "net/broker/send.h"
#include "net/launcher_protocol.h"
#include "policy/target.h"

#define REASON_MAX 400

/* docs/network.md gives this format, so that an approver can check it. */
static struct digest_text digest_request(const struct request *request)
{
    struct head head = request->head;
    head.length = (int64_t)request->body.size;

    CLEANUP(buffer_free) struct buffer text = {0};
    buffer_printf(&text, "%s %s\r\n", head.method, request->url.data);
    head_write_fields(&head, &text);

    struct sha256 hash = sha256_begin();
    sha256_add(&hash, text.data, text.size);
    sha256_add(&hash, request->body.data, request->body.size);
    struct digest digest = sha256_end(&hash);
    return digest_format(&digest);
}

/* Why the write can have no dry run, or NULL. */
static const char *dry_run_refusal(const struct request *request)
{
    struct question question = request_question(request);
    return decide_dry_run(&question, &request->decision);
}

/* The parameter comes first, where no limit on parameters and no bad escape can hide it. */
static char *make_target(const char *target, const char *parameter)
{
    const char *query = target_query(target);
    return xasprintf("%.*s?%s%s%s", (int)strcspn(target, "?"), target, parameter, *query ? "&" : "",
                     query);
}

static void send_and_report(struct request *request, const json_t *order)
{
    CLEANUP(free_text) char *target = make_target(request->head.target, request->decision.dry_run);
    CLEANUP(buffer_free) struct buffer body = {0};
    struct transfer transfer;

    if (!send_request(&transfer, request, target)) {
        launcher_answer(order, NULL, request->failure.reason.text);
        return;
    }
    bool whole = relay_to_buffer(&transfer, &body);

    int status = (int)strtol(transfer.response.status, NULL, 10);
    send_finish(&transfer, whole);

    json_t *reply = json_pack("{si sb}", "status", status, "truncated", !whole);
    json_set_bytes(reply, "body", body.size ? body.data : "", body.size);
    launcher_answer(order, reply, NULL);
}

/* Answers the launcher's order. The write is still held afterwards, unless it has been cut. */
static void dry_run_perform(struct request *request, const json_t *order)
{
    const char *refusal = request->main->cancelled ? "the write is off" : dry_run_refusal(request);
    if (refusal) {
        json_t *record = request_record(request, "denied");
        json_set_text(record, "reason", refusal);
        request_log(request, LOG_AND_SYNC, "dry_run", record);
        launcher_answer(order, NULL, refusal);
        return;
    }

    json_t *record = request_record(request, "allowed");
    json_set_text(record, "parameter", request->decision.dry_run);
    request_log(request, LOG_AND_SYNC, "dry_run", record);
    send_and_report(request, order);

    /* A dry run's failure is not the write's. */
    if (!request->main->cancelled)
        request->failure = (struct failure){0};
}

static json_t *list_headers(const struct head *head)
{
    json_t *headers = json_array();
    for (size_t i = 0; i < head->count; i++) {
        json_t *header = json_pack("{ss}", "name", head->fields[i].name);
        json_set_text(header, "value", head->fields[i].value);
        json_array_append_new(headers, header);
    }
    return headers;
}

static bool ask_launcher(struct request *request)
{
    const struct connection *connection = request->connection;
    CLEANUP(close_fd) int file = memory_file("body", request->body.data, request->body.size);
    if (fcntl(file, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) != 0)
        return deny(&request->failure, "there is no memory to hold the write");

    request->approval.id = ++connection->broker->last_write;

    /* clang-format off */
    json_t *message = json_pack("{ss sI ss ss ss ss so ss sb}",
                                "type", "approval",
                                "id", request->approval.id,
                                "grant", connection->route->grant->name,
                                "rule", request->decision.rule,
                                "method", request->head.method,
                                "url", request->url.data,
                                "headers", list_headers(&request->head),
                                "digest", request->approval.digest.text,
                                "can_dry_run", !dry_run_refusal(request));
    /* clang-format on */

    launcher_send(message, file);
    return true;
}

/* The whole body has come, so all that the client can still say is that it has gone. */
static bool is_still_wanted(struct request *request)
{
    const struct connection *connection = request->connection;
    if (connection->presence != CLIENT_PRESENT || fd_is_ready(connection->client.fd, POLLIN))
        return deny(&request->failure, "the client went away before the write was sent");
    return request->failure.kind == FAILURE_NONE;
}

/* Returns once there is a verdict or a failure, and perhaps both. */
static void await_verdict(struct request *request)
{
    struct approval *approval = &request->approval;
    for (;;) {
        if (approval->dry_run) {
            dry_run_perform(request, approval->dry_run);
            json_decref(approval->dry_run);
            approval->dry_run = NULL;
        }
        if (!is_still_wanted(request) || approval->verdict)
            return;
        fiber_park(request->connection->client.fd, POLLIN);
    }
}

/* Returns the approver's number for the write, or 0 if it was never asked. */
static json_int_t wait_as_held(struct request *request)
{
    struct broker *broker = request->connection->broker;
    request->stage = STAGE_HELD;
    broker->held_writes++;

    request_log(request, LOG_AND_WAIT, "request", request_record(request, "held"));
    if (is_still_wanted(request)) {
        if (ask_launcher(request))
            await_verdict(request);
    }

    json_int_t id = request->approval.id;
    request->approval.id = 0;
    broker->held_writes--;
    return id;
}

static json_t *verdict_record(const struct approval *approval, json_int_t id, const char *decision)
{
    return json_pack("{sI ss ss* ss* ss}", "write", id, "decision", decision, "by",
                     json_get_text(approval->verdict, "by"), "reason",
                     json_get_text(approval->verdict, "reason"), "digest", approval->digest.text);
}

static bool follow_approval(struct request *request, json_int_t id)
{
    if (!enforce_admit(request, "approval", verdict_record(&request->approval, id, "approved")))
        return false;

    /* The client may have left while the record was on its way to the disk. */
    return is_still_wanted(request);
}

static void follow_denial(struct request *request, json_int_t id)
{
    const char *reason = json_get_text(request->approval.verdict, "reason");
    CLEANUP(buffer_free) struct buffer told = {0};
    buffer_append_text(&told, "the write was not approved");
    if (reason) {
        buffer_append_text(&told, ": ");
        text_escape(&told, reason, strnlen(reason, REASON_MAX));
    }

    failure_set(&request->failure, FAILURE_DENIED, NULL, "%s", told.data);
    request_log(request, LOG_AND_WAIT, "approval",
                verdict_record(&request->approval, id, "denied"));
}

static bool follow_verdict(struct request *request, json_int_t id)
{
    const json_t *verdict = request->approval.verdict;
    if (!verdict) {
        const char *reason = request->failure.reason.text;
        launcher_send(json_pack("{ss sI ss}", "type", "cancel", "id", id, "reason", reason), -1);
        return false;
    }

    /* It is in the plan now, whatever else has become of it. */
    if (json_text_is(verdict, "verdict", "plan")) {
        request_log(request, LOG_AND_WAIT, "request", request_record(request, "planned"));
        return false;
    }
    if (request->failure.kind != FAILURE_NONE)
        return false;

    if (json_text_is(verdict, "verdict", "approve"))
        return follow_approval(request, id);
    follow_denial(request, id);
    return false;
}

bool hold_for_approval(struct request *request)
{
    if (!enforce_may_begin(request))
        return false;
    if (request->connection->broker->held_writes == NET_HELD_MAX)
        return exceed(&request->failure, "held_writes", "too many writes are waiting for approval");
    request->approval.digest = digest_request(request);

    json_int_t id = wait_as_held(request);
    if (!id)
        return false;
    return follow_verdict(request, id);
}

/* The write that a message names, if it still waits for its verdict. Otherwise NULL. */
static struct request *find_waiting(const struct broker *broker, const json_t *message)
{
    json_int_t id = json_get_integer(message, "id");
    if (!id)
        return NULL;

    connections_for_each (connection, broker) {
        struct request *request = connection->request;
        if (request && request->approval.id == id && !request->approval.verdict)
            return request;
    }
    return NULL;
}

/* A verdict may cross the write's cancellation, and is then ignored. */
void hold_take_verdict(struct broker *broker, json_t *message)
{
    struct request *request = find_waiting(broker, message);
    if (request) {
        request->approval.verdict = json_incref(message);
        fiber_wake(request->main);
    }
}

void hold_take_dry_run(struct broker *broker, json_t *order)
{
    struct request *request = find_waiting(broker, order);
    if (!request || request->approval.dry_run) {
        launcher_answer(order, NULL, "no such write is free for a dry run");
        return;
    }

    request->approval.dry_run = json_incref(order);
    fiber_wake(request->main);
}
