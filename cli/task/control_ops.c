/* The control protocol's requests, and its clients as approvers. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/status.h"
#include "cli/task/task.h"

#define REASON_MAX 4096

static void relay_reply(void *context, json_t *reply)
{
    const char *error = json_get_text(reply, "error");
    json_object_del(reply, "type");
    if (error)
        control_refuse(context, "refused", "%s", error);
    else
        control_reply(context, json_incref(reply));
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
        task->log.open ? task->log.task_id : NULL, "image", digest_format(&task->image.digest).text,
        "state", task->booted ? "running" : "starting", "time_ms",
        (json_int_t)(task_time_used(task) / NS_PER_MS), "approvals", waiting);
    if (json_object_get(reply, "state")) {
        json_object_update_missing(status, json_object_get(reply, "state"));
        json_object_set(status, "in_flight", json_object_get(reply, "in_flight"));
    }
    control_reply(request, status);
}

static void op_status(struct control_request *request)
{
    if (network_is_up(&request->task->network))
        network_call(request->task, json_pack("{ss}", "type", "status"), finish_status, request);
    else
        finish_status(request, NULL);
}

static void op_stop(struct control_request *request)
{
    task_end(request->task,
             (struct ending){.by = ENDED_BY_STOP, .status = STATUS_SIGNAL_BASE + SIGTERM});
    control_reply(request, NULL);
}

static void op_revoke(struct control_request *request)
{
    struct task *task = request->task;
    const char *name = json_get_text(request->json, "grant");
    const struct grant *grant = name ? table_grant(&task->table, name) : NULL;
    if (!name)
        control_refuse(request, "bad_request", "revoke needs \"grant\", a string");
    else if (!grant || !task_has_network_grant(task, grant))
        control_refuse(request, "not_found", "the task has no network grant \"%s\"", name);
    else
        network_call(task, json_pack("{ss ss}", "type", "revoke", "grant", name), relay_reply,
                     request);
}

static void op_band(struct control_request *request)
{
    struct task *task = request->task;
    const char *name = json_get_text(request->json, "name");
    if (!name)
        control_refuse(request, "bad_request", "band needs \"name\", a string");
    else if (!table_band(&task->table, name) || !task_has_network(task))
        control_refuse(request, "not_found", "the task has no band \"%s\"", name);
    else
        network_call(task, json_pack("{ss ss}", "type", "band", "name", name), relay_reply,
                     request);
}

/* The write that the request names, if clients may decide it. Otherwise refuses the request. */
static struct held_write *find_write(struct control_request *request)
{
    const json_t *id = json_object_get(request->json, "id");
    const json_t *digest = json_object_get(request->json, "digest");
    struct held_write *write = approvals_find(request->task, json_integer_value(id));
    if (!json_is_integer(id))
        control_refuse(request, "bad_request", "\"id\" must be an integer");
    else if (!write || write->approver != &control_approver || !write->asked)
        control_refuse(request, "not_found", "no write %lld waits for a client",
                       json_integer_value(id));
    else if (digest && !json_equal(digest, json_object_get(write->facts, "digest")))
        control_refuse(request, "refused", "write %lld has another digest", write->id);
    else
        return write;
    return NULL;
}

static void op_approve(struct control_request *request)
{
    struct held_write *write = find_write(request);
    if (write) {
        approvals_approve(write);
        control_reply(request, NULL);
    }
}

static void op_deny(struct control_request *request)
{
    const char *reason = json_get_text(request->json, "reason");
    if (json_object_get(request->json, "reason") && (!reason || strlen(reason) > REASON_MAX)) {
        control_refuse(request, "bad_request", "\"reason\" must be a string of at most %d bytes",
                       REASON_MAX);
        return;
    }
    struct held_write *write = find_write(request);
    if (write) {
        request->task->approvals.unattended = false;
        approvals_deny(write, reason ?: "the approver said no");
        control_reply(request, NULL);
    }
}

static void op_dry_run(struct control_request *request)
{
    const struct held_write *write = find_write(request);
    if (write)
        network_call(request->task, json_pack("{ss sI}", "type", "dry_run", "id", write->id),
                     relay_reply, request);
}

static const struct control_op ops[] = {
    {"status", "", op_status},
    {"stop", "", op_stop},
    {"revoke", " grant ", op_revoke},
    {"band", " name ", op_band},
    {"approve", " id digest ", op_approve},
    {"deny", " id digest reason ", op_deny},
    {"dry_run", " id digest ", op_dry_run},
    {0},
};

static const struct control_op *find_op(const struct control_op *op, const char *name)
{
    while (op && op->name && strcmp(op->name, name) != 0)
        op++;
    return op && op->name ? op : NULL;
}

static const char *find_stray_member(json_t *request, const struct control_op *op)
{
    for (void *at = json_object_iter(request); at; at = json_object_iter_next(request, at)) {
        const char *key = json_object_iter_key(at);
        char *spaced = xasprintf(" %s ", key);
        bool known =
            !strchr(key, ' ') && (strstr(" op req ", spaced) || strstr(op->members, spaced));
        free(spaced);
        if (!known)
            return key;
    }
    return NULL;
}

void control_run(struct control_request *request)
{
    const char *name = json_get_text(request->json, "op");
    if (!name) {
        control_refuse(request, "bad_request", "a request needs \"op\", a string");
        return;
    }
    const struct control_op *op =
        find_op(request->task->control.more_ops, name) ?: find_op(ops, name);
    const char *stray = op ? find_stray_member(request->json, op) : NULL;
    if (!op)
        control_refuse(request, "unknown_op", "there is no op \"%s\" here", name);
    else if (stray)
        control_refuse(request, "bad_request", "%s takes no \"%s\"", name, stray);
    else
        op->run(request);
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
    approvals_advance(client->task);
}

static void ask_clients(struct held_write *write)
{
    if (!announce_write(write, NULL))
        approvals_deny(write, "its body could not be read");
}

const struct approver control_approver = {"control", false, ask_clients, NULL};
