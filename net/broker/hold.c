/*
 * A write that waits for its verdict. The request that is shown is the one in memory, which nothing
 * changes afterwards, and a verdict is used by the one fiber that holds it. So an approval covers
 * those bytes, once.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/io.h"
#include "base/json.h"
#include "base/text.h"
#include "net/broker/request.h"
#include "net/launcher_protocol.h"
#include "policy/target.h"

struct hold {
    uint64_t id;
    struct digest_text digest;
    json_t *verdict;
    struct dry_run {
        struct fiber *asker;
        json_t *reply;
    } * dry_run; /* one that has been asked for. It lives on the asker's stack. */
};

static struct digest_text digest_request(const struct request *request)
{
    struct buffer text = {0};
    struct head head = request->head;
    head.length = (int64_t)request->body.size;
    buffer_printf(&text, "%s %s\r\n", head.method, request->url.data);
    head_write_fields(&head, &text);
    struct sha256 hash;
    sha256_begin(&hash);
    sha256_add(&hash, text.data, text.size);
    sha256_add(&hash, request->body.data, request->body.size);
    struct digest digest = sha256_end(&hash);
    buffer_free(&text);
    return digest_format(&digest);
}

static const char *dry_run_refusal(const struct request *request)
{
    return decide_dry_run(&request->decision, request->head.method, request->head.target,
                          request->body.size > 0);
}

static bool ask(const struct request *request, const struct hold *hold)
{
    struct connection *connection = request->connection;
    int file = memfd_create("body", MFD_ALLOW_SEALING);
    bool ok =
        file >= 0 && write_all(file, request->body.data, request->body.size) &&
        fcntl(file, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) == 0;
    json_t *headers = json_array();
    for (size_t i = 0; i < request->head.count; i++) {
        json_t *header = json_pack("{ss}", "name", request->head.fields[i].name);
        json_set_text(header, "value", request->head.fields[i].value);
        json_array_append_new(headers, header);
    }
    json_t *message =
        json_pack("{ss sI ss ss ss ss so ss sb}", "type", "approval", "id", (json_int_t)hold->id,
                  "grant", connection->route->grant->name, "rule", request->decision.rule, "method",
                  request->head.method, "url", request->url.data, "headers", headers, "digest",
                  hold->digest.text, "can_dry_run", !dry_run_refusal(request));
    if (ok)
        control_send(connection->main, json_incref(message), file);
    json_decref(message);
    if (file >= 0)
        close(file);
    return ok ||
           connection_fail(connection, FAILURE_DENIED, "there is no memory to hold the write");
}

static json_t *run_dry(const struct request *request)
{
    struct connection *connection = request->connection;
    const char *refusal =
        connection->main->cancelled ? "the write is off" : dry_run_refusal(request);
    json_t *record = request_record(request, refusal ? "denied" : "allowed");
    json_object_set_new(record, refusal ? "reason" : "parameter",
                        json_string(refusal ? refusal : request->decision.dry_run));
    control_log(connection->broker, connection->main, LOG_AND_SYNC, "dry_run", record, NULL);
    if (refusal)
        return json_pack("{ss}", "error", refusal);

    /* The parameter comes first, where no limit on parameters and no bad escape can hide it. */
    struct buffer target = {0}, answer = {0};
    const char *original = request->head.target, *query = target_query(original);
    buffer_printf(&target, "%.*s?%s%s%s", (int)strcspn(original, "?"), original,
                  request->decision.dry_run, *query ? "&" : "", query);
    struct request trial = *request;
    trial.head.target = target.data;
    trial.capture = &answer;
    bool truncated = !forward_request(&trial);
    json_t *reply = trial.status
                        ? json_pack("{si sb}", "status", trial.status, "truncated", truncated)
                        : json_pack("{ss}", "error", connection->reason.text);
    if (trial.status)
        json_set_bytes(reply, "body", answer.size ? answer.data : "", answer.size);
    if (!connection->main->cancelled)
        connection->failure = FAILURE_NONE;
    connection->main->deadline = 0;
    buffer_free(&answer);
    buffer_free(&target);
    return reply;
}

/* The whole body has come, so all that the client can still say is that it has gone. */
static bool client_waits(struct connection *connection)
{
    struct pollfd said = {connection->client, POLLIN, 0};
    if (connection->guest_closed || ppoll(&said, 1, &(struct timespec){0}, NULL) != 0)
        connection_fail(connection, FAILURE_DENIED,
                        "the client went away before the write was sent");
    return !connection->failure;
}

static void await_verdict(struct request *request, struct hold *hold)
{
    struct connection *connection = request->connection;
    for (;;) {
        if (hold->dry_run) {
            hold->dry_run->reply = run_dry(request);
            fiber_wake(hold->dry_run->asker);
            hold->dry_run = NULL;
        }
        if (!client_waits(connection) || hold->verdict)
            return;
        fiber_park(connection->main, connection->client, POLLIN);
    }
}

static json_t *approval_record(const struct request *request, const struct hold *hold,
                               const char *decision, const char *by, const char *reason)
{
    return json_pack("{sI sI ss ss* ss* ss}", "id", (json_int_t)request->connection->id, "write",
                     (json_int_t)hold->id, "decision", decision, "by", by, "reason", reason,
                     "digest", hold->digest.text);
}

static bool follow_verdict(struct request *request, const struct hold *hold)
{
    struct connection *connection = request->connection;
    const char *verdict = json_get_text(hold->verdict, "verdict"),
               *by = json_get_text(hold->verdict, "by");
    const char *reason = json_get_text(hold->verdict, "reason");
    if (verdict && strcmp(verdict, "plan") == 0) {
        request->plan_id = MAX(1, json_integer_value(json_object_get(hold->verdict, "plan_id")));
        json_t *record = request_record(request, "planned");
        json_object_set_new(record, "digest", json_string(hold->digest.text));
        control_log(connection->broker, connection->main, LOG_AND_WAIT, "request", record, NULL);
        return false;
    }
    if (connection->failure) {
        if (!hold->verdict)
            control_send(connection->main,
                         json_pack("{ss sI ss}", "type", "cancel", "id", (json_int_t)hold->id,
                                   "reason", connection->reason.text),
                         -1);
        return false;
    }
    if (verdict && strcmp(verdict, "approve") == 0)
        return connection_admit(connection, true, "approval",
                                approval_record(request, hold, "approved", by, reason)) &&
               client_waits(connection);
    struct buffer told = {0};
    text_escape(&told, reason ? reason : "", reason ? strnlen(reason, 400) : 0);
    connection_fail(connection, FAILURE_DENIED, "the write was not approved%s%s",
                    told.size ? ": " : "", told.size ? told.data : "");
    buffer_free(&told);
    control_log(connection->broker, connection->main, LOG_AND_WAIT, "approval",
                approval_record(request, hold, "denied", by, reason), NULL);
    return false;
}

bool hold_for_approval(struct request *request)
{
    struct connection *connection = request->connection;
    struct broker *broker = connection->broker;
    const char *refusal = allowance_check_new(&broker->allowance, connection->route->grant, true);
    if (!refusal && broker->held_writes == NET_HELD_MAX)
        refusal = "too many writes are waiting for approval";
    if (refusal)
        return connection_fail(connection, FAILURE_DENIED, "%s", refusal);

    struct hold hold = {.digest = digest_request(request)};
    connection->phase = PHASE_WRITING;
    broker->held_writes++;
    json_t *record = request_record(request, "held");
    json_object_set_new(record, "digest", json_string(hold.digest.text));
    control_log(broker, connection->main, LOG_AND_WAIT, "request", record, NULL);
    bool asked = client_waits(connection);
    if (asked) {
        hold.id = ++broker->last_write;
        connection->hold = &hold;
        if ((asked = ask(request, &hold)))
            await_verdict(request, &hold);
        connection->hold = NULL;
    }
    broker->held_writes--;
    bool approved = asked && follow_verdict(request, &hold);
    json_decref(hold.verdict);
    return approved;
}

/* Finds a write that has no verdict yet, and wakes its fiber. */
static struct hold *rouse(struct broker *broker, uint64_t id)
{
    for (size_t i = 0; i < EXCHANGE_CONNECTIONS_MAX; i++) {
        struct connection *connection = broker->connections[i];
        if (connection && connection->hold && connection->hold->id == id &&
            !connection->hold->verdict) {
            fiber_wake(connection->main);
            return connection->hold;
        }
    }
    return NULL;
}

void hold_take_verdict(struct broker *broker, uint64_t id, json_t *verdict)
{
    struct hold *hold = rouse(broker, id);
    if (hold)
        hold->verdict = json_incref(verdict);
}

json_t *hold_dry_run(struct broker *broker, struct fiber *self, uint64_t id)
{
    struct hold *hold = rouse(broker, id);
    if (!hold || hold->dry_run)
        return json_pack("{ss}", "error",
                         hold ? "a dry run is under way" : "no such write is waiting");
    struct dry_run dry_run = {self, NULL};
    hold->dry_run = &dry_run;
    while (!dry_run.reply)
        fiber_park(self, -1, 0);
    return dry_run.reply;
}
