/* The control protocol's requests, and its clients as approvers. */
#include <signal.h>
#include <string.h>

#include "base/json.h"
#include "launcher/task/task.h"

#define REASON_MAX 4096

static void relay_reply(void *context, json_t *reply)
{
    const char *error = json_get_text(reply, "error");
    control_reply(context, error ? control_refusal("refused", "%s", error) : json_incref(reply));
}

/* Leaves the request to the broker. */
static json_t *relay(struct control_request *request, json_t *message)
{
    network_call(request->task, message, relay_reply, request);
    return NULL;
}

static void finish_status(void *context, json_t *reply)
{
    struct control_request *request = context;
    const struct task *task = request->task;
    json_t *waiting = json_array();
    for (const struct held_write *write = task->approvals.writes; write; write = write->next)
        json_array_append(waiting, write->facts);
    json_t *status = json_pack(
        "{si ss* ss ss sI so}", "version", CONTROL_VERSION, "task",
        task->log.id[0] ? task->log.id : NULL, "image", digest_format(&task->image.digest).text,
        "state", task->booted ? "running" : "starting", "time_ms",
        (json_int_t)(limits_time_used(task) / NS_PER_MS), "approvals", waiting);
    json_object_update_missing(status, json_object_get(reply, "state"));
    json_object_set(status, "in_flight", json_object_get(reply, "in_flight"));
    control_reply(request, status);
}

static json_t *op_status(struct control_request *request)
{
    if (request->task->network.broker.channel.events)
        network_call(request->task, json_pack("{ss}", "type", "status"), finish_status, request);
    else
        finish_status(request, NULL);
    return NULL;
}

static json_t *op_stop(struct control_request *request)
{
    task_end(request->task, (struct ending){"stop", .status = STATUS_SIGNAL_BASE + SIGTERM});
    return json_object();
}

static json_t *op_revoke(struct control_request *request)
{
    const struct task *task = request->task;
    const char *name = json_get_text(request->json, "grant");
    if (!name)
        return control_refusal("bad_request", "revoke needs \"grant\", a string");
    const struct grant *grant = table_grant(&task->table, name);
    if (!grant || !(task->networked & grant_bit(&task->table, grant)))
        return control_refusal("not_found", "the task has no network grant \"%s\"", name);
    return relay(request, json_pack("{ss ss}", "type", "revoke", "grant", name));
}

static json_t *op_band(struct control_request *request)
{
    const char *name = json_get_text(request->json, "name");
    if (!name)
        return control_refusal("bad_request", "band needs \"name\", a string");
    if (!table_band(&request->task->table, name) || !request->task->networked)
        return control_refusal("not_found", "the task has no band \"%s\"", name);
    return relay(request, json_pack("{ss ss}", "type", "band", "name", name));
}

/* approve, deny and dry_run. */
static json_t *op_decide(struct control_request *request)
{
    const json_t *json = request->json, *digest = json_object_get(json, "digest");
    const char *reason = json_get_text(json, "reason");
    json_int_t id = json_get_integer(json, "id");
    struct held_write *write = approvals_find(request->task, id);
    if (json_object_get(json, "reason") && (!reason || strlen(reason) > REASON_MAX))
        return control_refusal("bad_request", "\"reason\" must be a string of at most %d bytes",
                               REASON_MAX);
    if (!json_is_integer(json_object_get(json, "id")))
        return control_refusal("bad_request", "\"id\" must be an integer");
    if (!write || write->approver != &control_approver || !write->asked)
        return control_refusal("not_found", "no write %lld waits for a client", id);
    if (digest && !json_equal(digest, json_object_get(write->facts, "digest")))
        return control_refusal("refused", "write %lld has another digest", id);

    if (json_text_is(json, "op", "dry_run"))
        return relay(request, json_pack("{ss sI}", "type", "dry_run", "id", id));
    request->task->approvals.unattended = false;
    if (json_text_is(json, "op", "approve"))
        approvals_approve(write);
    else
        approvals_deny(write, reason ?: "the approver said no");
    return json_object();
}

static const struct control_op ops[] = {
    {"status", op_status, {0}},
    {"stop", op_stop, {0}},
    {"revoke", op_revoke, {"grant"}},
    {"band", op_band, {"name"}},
    {"approve", op_decide, {"id", "digest"}},
    {"deny", op_decide, {"id", "digest", "reason"}},
    {"dry_run", op_decide, {"id", "digest"}},
    {0},
};

static const struct control_op *find_op(const struct control_op *op, const char *name)
{
    while (op && op->name && strcmp(op->name, name) != 0)
        op++;
    return op && op->name ? op : NULL;
}

json_t *control_run(struct control_request *request)
{
    const char *name = json_get_text(request->json, "op");
    if (!name)
        return control_refusal("bad_request", "a request needs \"op\", a string");
    const struct control_op *queued = find_op(request->task->control.queued_ops, name);
    if (!(request->op = queued ?: find_op(ops, name)))
        return control_refusal("unknown_op", "there is no op \"%s\" here", name);

    json_auto_t *stray = json_copy(request->json);
    json_object_del(stray, "op");
    json_object_del(stray, "req");
    for (const char *const *member = request->op->members; *member; member++)
        json_object_del(stray, *member);
    if (json_object_size(stray))
        return control_refusal("bad_request", "%s takes no \"%s\"", name,
                               json_object_iter_key(json_object_iter(stray)));
    if (!queued)
        return request->op->run(request);
    struct control_request **end = &request->task->control.queue;
    while (*end)
        end = &(*end)->next;
    *end = request;
    return NULL;
}

static bool announce_write(struct held_write *write, struct control_client *client)
{
    json_t *description = approvals_describe(write);
    if (!description)
        return false;
    json_t *event = json_pack("{ss}", "event", "approval");
    json_object_update_new(event, description);
    control_announce(write->task, client, event);
    return true;
}

void control_greet(struct control_client *client)
{
    for (struct held_write *write = client->task->approvals.writes; write; write = write->next)
        if (write->approver == &control_approver && write->asked)
            announce_write(write, client);
    /* Writes that have no approver yet may now find one. */
    client->task->approvals.review.deadline = loop_now();
}

static void ask_clients(struct held_write *write)
{
    if (!announce_write(write, NULL))
        approvals_deny(write, "its body could not be read");
}

const struct approver control_approver = {"control", false, ask_clients, NULL};
