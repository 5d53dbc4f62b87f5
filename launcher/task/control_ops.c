#include "launcher/task/control_ops.h"

#include <signal.h>
#include <string.h>

#include "base/json.h"

#define REASON_MAX 4096

static void pass_reply_on(void *context, json_t *reply)
{
    struct control_request *request = context;
    const char *error = json_get_text(reply, "error");
    if (error)
        control_reply(request, control_refusal("refused", "%s", error));
    else
        control_reply(request, json_incref(reply));
}

/* The reply comes when the broker's does. */
static json_t *leave_to_broker(struct control_request *request, json_t *message)
{
    struct control_ops *ops = request->context;
    broker_call(ops->broker, message, pass_reply_on, request);
    return NULL;
}

/* `from_broker` is NULL in a task that has none. */
static void reply_with_status(void *context, json_t *from_broker)
{
    struct control_request *request = context;
    const struct control_ops *ops = request->context;

    json_t *waiting = json_array();
    for (const struct held_write *write = ops->approvals->writes; write; write = write->next)
        json_array_append(waiting, write->facts);

    json_t *status = json_pack("{si}", "version", CONTROL_VERSION);
    if (log_is_open(ops->log))
        json_set_text(status, "task", ops->log->id);
    json_set_text(status, "image", digest_format(&ops->loaded->image.digest).text);
    json_set_text(status, "state", ops->control->life->booted ? "running" : "starting");
    json_set_integer(status, "time_ms", limits_time_used(ops->clock) / NS_PER_MS);
    json_object_set_new(status, "approvals", waiting);
    if (ops->listeners->addresses)
        json_object_set(status, "listening", ops->listeners->addresses);

    /* The broker can add to what the launcher knows, but cannot replace any of it. */
    json_object_update_missing(status, json_object_get(from_broker, "state"));
    json_object_set(status, "in_flight", json_object_get(from_broker, "in_flight"));
    control_reply(request, status);
}

static json_t *op_status(struct control_request *request)
{
    struct control_ops *ops = request->context;
    if (helper_is_up(&ops->broker->helper))
        broker_call(ops->broker, json_pack("{ss}", "type", "status"), reply_with_status, request);
    else
        reply_with_status(request, NULL);
    return NULL;
}

static json_t *op_stop(struct control_request *request)
{
    struct control_ops *ops = request->context;
    struct ending ending = {.by = ENDED_BY_STOP, .status = STATUS_SIGNAL_BASE + SIGTERM};

    /* In a live task only the client can tell output from files, so it counts the output. */
    if (json_text_is(request->json, "limit", "output"))
        ending = ending_of_limit("output", &in_bytes, ops->loaded->limits.output);
    else if (json_object_get(request->json, "limit"))
        return control_refusal("bad_request", "the only \"limit\" that stop takes is \"output\"");

    life_end(ops->control->life, ending);
    return json_object();
}

static json_t *op_revoke(struct control_request *request)
{
    const struct control_ops *ops = request->context;
    const char *name = json_get_text(request->json, "grant");
    if (!name)
        return control_refusal("bad_request", "revoke needs \"grant\", a string");

    const struct grant *grant = table_grant(&ops->loaded->table, name);
    if (!grant || !loaded_has_network_grant(ops->loaded, grant))
        return control_refusal("not_found", "the task has no network grant \"%s\"", name);
    return leave_to_broker(request, json_pack("{ss ss}", "type", "revoke", "grant", name));
}

static json_t *op_band(struct control_request *request)
{
    const struct control_ops *ops = request->context;
    const char *name = json_get_text(request->json, "name");
    if (!name)
        return control_refusal("bad_request", "band needs \"name\", a string");

    if (!table_band(&ops->loaded->table, name) || !ops->loaded->networked)
        return control_refusal("not_found", "the task has no band \"%s\"", name);
    return leave_to_broker(request, json_pack("{ss ss}", "type", "band", "name", name));
}

/* Clients as approvers. */

static bool belongs_to_clients(const struct control_ops *ops, const struct held_write *write)
{
    return write->approver && write->approver->context == ops;
}

/* Finds the write that a request names. Returns NULL if it has, and otherwise the refusal. */
static json_t *find_write(const struct control_request *request, struct held_write **found)
{
    const struct control_ops *ops = request->context;
    if (!json_is_integer(json_object_get(request->json, "id")))
        return control_refusal("bad_request", "\"id\" must be an integer");

    json_int_t id = json_get_integer(request->json, "id");
    struct held_write *write = approvals_find(ops->approvals, id);
    if (!write || !belongs_to_clients(ops, write) || !write->asked)
        return control_refusal("not_found", "no write %lld waits for a client", id);

    const json_t *digest = json_object_get(request->json, "digest");
    if (digest && !json_equal(digest, json_object_get(write->facts, "digest")))
        return control_refusal("refused", "write %lld has another digest", id);

    *found = write;
    return NULL;
}

static json_t *op_approve(struct control_request *request)
{
    struct held_write *write = NULL;
    json_t *refusal = find_write(request, &write);
    if (!write)
        return refusal;

    approvals_approve(write);
    return json_object();
}

static json_t *op_deny(struct control_request *request)
{
    const char *reason = "the approver said no";
    if (json_object_get(request->json, "reason"))
        reason = json_get_text(request->json, "reason");
    if (!reason || strlen(reason) > REASON_MAX)
        return control_refusal("bad_request", "\"reason\" must be a string of at most %d bytes",
                               REASON_MAX);

    struct held_write *write = NULL;
    json_t *refusal = find_write(request, &write);
    if (!write)
        return refusal;

    approvals_decline(write, reason);
    return json_object();
}

static json_t *op_dry_run(struct control_request *request)
{
    struct held_write *write = NULL;
    json_t *refusal = find_write(request, &write);
    if (!write)
        return refusal;
    return leave_to_broker(request, json_pack("{ss sI}", "type", "dry_run", "id", write->id));
}

/* To one client, or with NULL to all. False if the write's body cannot be read. */
static bool announce_write(struct control_ops *ops, const struct held_write *write,
                           struct control_client *client)
{
    json_t *description = approvals_describe(write);
    if (!description)
        return false;

    json_t *event = json_pack("{ss}", "event", "approval");
    json_object_update_new(event, description);
    control_announce(ops->control, client, event);
    return true;
}

static void ask_clients(void *context, struct held_write *write)
{
    if (!announce_write(context, write, NULL))
        approvals_deny(write, "its body could not be read");
}

static bool clients_are_present(void *context)
{
    const struct control_ops *ops = context;
    return control_has_listener(ops->control);
}

static void greet(void *context, struct control_client *client)
{
    struct control_ops *ops = context;
    for (const struct held_write *write = ops->approvals->writes; write; write = write->next)
        if (belongs_to_clients(ops, write) && write->asked)
            announce_write(ops, write, client);

    /* Writes that have no approver yet may now find one. */
    approvals_review_soon(ops->approvals);
}

static void deny_abandoned_writes(void *context)
{
    struct control_ops *ops = context;
    struct held_write *write = ops->approvals->writes;
    while (write) {
        struct held_write *next = write->next;
        if (belongs_to_clients(ops, write))
            approvals_deny(write, "the approver has gone away");
        write = next;
    }
}

struct approver control_ops_approver(struct control_ops *ops)
{
    return (struct approver){
        .name = "control",
        .is_present = clients_are_present,
        .ask = ask_clients,
        .context = ops,
    };
}

static const struct control_op common_ops[] = {
    {"status", op_status, {0}},
    {"stop", op_stop, {"limit"}},
    {"revoke", op_revoke, {"grant"}},
    {"band", op_band, {"name"}},
    {"approve", op_approve, {"id", "digest"}},
    {"deny", op_deny, {"id", "digest", "reason"}},
    {"dry_run", op_dry_run, {"id", "digest"}},
    {0},
};

struct control_service control_ops_service(struct control_ops *ops)
{
    return (struct control_service){
        .ops = common_ops,
        .context = ops,
        .greet = greet,
        .deserted = deny_abandoned_writes,
    };
}
