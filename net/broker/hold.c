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

#define REASON_MAX 400

struct hold {
    json_int_t id;
    json_t *verdict, *dry_run; /* the launcher's messages, once they have come */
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
                          &request->body);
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
        json_pack("{ss sI ss ss ss ss so ss sb}", "type", "approval", "id", hold->id, "grant",
                  connection->route->grant->name, "rule", request->decision.rule, "method",
                  request->head.method, "url", request->url.data, "headers", headers, "digest",
                  request->digest.text, "can_dry_run", !dry_run_refusal(request));
    if (ok)
        control_send(connection->main, json_incref(message), file);
    json_decref(message);
    if (file >= 0)
        close(file);
    return ok || deny(connection, "there is no memory to hold the write");
}

static void run_dry(const struct request *request, const json_t *order)
{
    struct connection *connection = request->connection;
    const char *refusal =
        connection->main->cancelled ? "the write is off" : dry_run_refusal(request);
    json_t *record = request_record(request, refusal ? "denied" : "allowed");
    json_set_text(record, refusal ? "reason" : "parameter",
                  refusal ? refusal : request->decision.dry_run);
    connection_log(connection, LOG_AND_SYNC, "dry_run", record);
    if (refusal) {
        control_reply(connection->main, order, NULL, refusal);
        return;
    }

    /* The parameter comes first, where no limit on parameters and no bad escape can hide it. */
    struct buffer target = {0}, answer = {0};
    const char *original = request->head.target, *query = target_query(original);
    buffer_printf(&target, "%.*s?%s%s%s", (int)strcspn(original, "?"), original,
                  request->decision.dry_run, *query ? "&" : "", query);
    struct request trial = *request;
    trial.head.target = target.data;
    trial.capture = &answer;
    bool truncated = !forward_request(&trial);
    json_t *reply = json_pack("{si sb}", "status", trial.status, "truncated", truncated);
    json_set_bytes(reply, "body", answer.size ? answer.data : "", answer.size);
    control_reply(connection->main, order, reply, trial.status ? NULL : connection->reason.text);
    if (!connection->main->cancelled)
        connection->failure = FAILURE_NONE;
    connection->main->deadline = 0;
    buffer_free(&answer);
    buffer_free(&target);
}

/* The whole body has come, so all that the client can still say is that it has gone. */
static bool client_waits(struct connection *connection)
{
    if (connection->guest_closed || fd_is_ready(connection->client, POLLIN))
        deny(connection, "the client went away before the write was sent");
    return !connection->failure;
}

static void await_verdict(struct request *request, struct hold *hold)
{
    struct connection *connection = request->connection;
    for (;;) {
        if (hold->dry_run) {
            run_dry(request, hold->dry_run);
            json_decref(hold->dry_run);
            hold->dry_run = NULL;
        }
        if (!client_waits(connection) || hold->verdict)
            return;
        fiber_park(connection->main, connection->client, POLLIN);
    }
}

static bool follow_verdict(struct request *request, const struct hold *hold)
{
    struct connection *connection = request->connection;
    const char *verdict = json_get_text(hold->verdict, "verdict");
    const char *reason = json_get_text(hold->verdict, "reason");
    if (verdict && strcmp(verdict, "plan") == 0) {
        request->plan_id = MAX(1, json_integer_value(json_object_get(hold->verdict, "plan_id")));
        connection_log(connection, LOG_AND_WAIT, "request", request_record(request, "planned"));
        return false;
    }
    if (!verdict)
        control_send(connection->main,
                     json_pack("{ss sI ss}", "type", "cancel", "id", hold->id, "reason",
                               connection->reason.text),
                     -1);
    if (!verdict || connection->failure)
        return false;

    bool approved = strcmp(verdict, "approve") == 0;
    json_t *record = json_pack(
        "{sI ss ss* ss* ss}", "write", hold->id, "decision", approved ? "approved" : "denied", "by",
        json_get_text(hold->verdict, "by"), "reason", reason, "digest", request->digest.text);
    if (approved)
        return connection_admit(connection, true, "approval", record) && client_waits(connection);
    struct buffer told = {0};
    buffer_append_text(&told, reason ? ": " : "");
    if (reason)
        text_escape(&told, reason, strnlen(reason, REASON_MAX));
    deny(connection, "the write was not approved%s", told.data);
    buffer_free(&told);
    connection_log(connection, LOG_AND_WAIT, "approval", record);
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
        return deny(connection, "%s", refusal);

    request->digest = digest_request(request);
    connection->phase = PHASE_WRITING;
    broker->held_writes++;
    connection_log(connection, LOG_AND_WAIT, "request", request_record(request, "held"));
    struct hold hold = {.id = ++broker->last_write};
    connection->hold = &hold;
    bool asked = client_waits(connection) && ask(request, &hold);
    if (asked)
        await_verdict(request, &hold);
    connection->hold = NULL;
    broker->held_writes--;
    bool approved = asked && follow_verdict(request, &hold);
    json_decref(hold.verdict);
    return approved;
}

bool hold_take(struct broker *broker, json_t *message, bool dry_run)
{
    json_int_t id = json_integer_value(json_object_get(message, "id"));
    for (size_t i = 0; i < EXCHANGE_CONNECTIONS_MAX; i++) {
        struct hold *hold = broker->connections[i] ? broker->connections[i]->hold : NULL;
        if (hold && hold->id == id && !hold->verdict && !(dry_run && hold->dry_run)) {
            *(dry_run ? &hold->dry_run : &hold->verdict) = json_incref(message);
            fiber_wake(broker->connections[i]->main);
            return true;
        }
    }
    return false;
}
