/* The requests that make, change and end sandboxes and snapshots. */
#include <stdio.h>
#include <string.h>

#include "clients/serve/api/descriptions.h"
#include "clients/serve/api/handlers.h"
#include "clients/serve/api/wishes.h"
#include "clients/serve/sandbox/lifecycle.h"

#define FORKS_MAX 20

/* The body, in which only these members may be set; or NULL. */
static json_t *read_request(struct exchange *exchange, const char *members)
{
    json_auto_t *request = exchange_json(exchange);
    if (!request || !check_members(request, members, &exchange->failure))
        return NULL;
    return json_incref(request);
}

static bool refuse_template(const struct fleet *fleet, const char *name, struct failure *failure)
{
    CLEANUP(buffer_free) struct buffer names = {0};
    for (size_t i = 0; i < fleet->templates->count; i++)
        buffer_printf(&names, " %s", fleet->templates->items[i].name);
    return refuse(failure, FAILURE_NOT_FOUND,
                  "there is no template or snapshot \"%s\". The operator offers:%s", name,
                  names.data);
}

/* A snapshot passes on its state, its variables and its restrictions. */
static bool choose_origin(struct fleet *fleet, const char *name, struct record *record,
                          struct failure *failure)
{
    record->metadata = json_object();
    const struct template *template = find_requested_template(fleet, name);
    if (template) {
        memcpy(record->template, template->name, sizeof record->template);
        record->image = template->image;
        record->variables = json_object();
        return true;
    }

    CLEANUP(sandbox_release) struct sandbox *snapshot = fleet_find_snapshot(fleet, name);
    if (!snapshot)
        return refuse_template(fleet, name, failure);

    CLEANUP(record_free) struct record saved = sandbox_record(snapshot);
    memcpy(record->template, saved.template, sizeof record->template);
    record->image = saved.image;
    record->checkpoint = saved.checkpoint;
    record->variables = json_incref(saved.variables);
    record->is_offline = saved.is_offline;
    record->began_offline = saved.began_offline;
    record->is_private = saved.is_private;
    return true;
}

static bool answer_create(struct exchange *exchange)
{
    struct fleet *fleet = exchange->server->fleet;
    struct failure *failure = &exchange->failure;
    json_auto_t *request = exchange_json(exchange);
    if (!request)
        return false;

    CLEANUP(record_free) struct record wanted = {0};
    if (!choose_origin(fleet, json_get_text(request, "templateID") ?: "", &wanted, failure))
        return false;
    if (!wishes_apply(request, &wanted, failure))
        return false;

    exchange->sandbox = sandbox_create(fleet, &wanted, failure);
    if (!exchange->sandbox)
        return false;

    reply_json(exchange, MHD_HTTP_CREATED, sandbox_access(exchange->server, exchange->sandbox));
    return true;
}

static bool answer_describe(struct exchange *exchange)
{
    HOLD(&exchange->server->fleet->lock);
    reply_json(exchange, MHD_HTTP_OK, sandbox_information(exchange->sandbox));
    return true;
}

static bool answer_kill(struct exchange *exchange)
{
    reply_empty(exchange, MHD_HTTP_NO_CONTENT);
    return sandbox_kill(exchange->sandbox, &exchange->failure);
}

/* cordon has no disk to boot from afresh, so a sandbox's memory is always kept. */
static bool check_memory_kept(const json_t *request, struct failure *failure)
{
    bool keeps_memory = true;
    if (!wishes_flag(request, "memory", &keeps_memory, failure))
        return false;
    if (!keeps_memory)
        return refuse(failure, FAILURE_BAD_REQUEST,
                      "cordon does not support keepMemory: false or onResume: reboot");
    return true;
}

static bool answer_connect(struct exchange *exchange)
{
    struct failure *failure = &exchange->failure;
    json_auto_t *request = read_request(exchange, "timeout memory");
    int64_t timeout_ms;
    if (!request || !check_memory_kept(request, failure))
        return false;
    if (!wishes_timeout(request, &timeout_ms, failure))
        return false;

    if (!sandbox_connect(exchange->sandbox, timeout_ms, failure))
        return false;
    reply_json(exchange, MHD_HTTP_OK, sandbox_access(exchange->server, exchange->sandbox));
    return true;
}

static bool answer_pause(struct exchange *exchange)
{
    json_auto_t *request = read_request(exchange, "memory");
    if (!request || !check_memory_kept(request, &exchange->failure))
        return false;

    reply_empty(exchange, MHD_HTTP_NO_CONTENT);
    return sandbox_pause(exchange->sandbox, &exchange->failure);
}

static bool answer_timeout(struct exchange *exchange)
{
    json_auto_t *request = read_request(exchange, "timeout");
    int64_t timeout_ms;
    if (!request || !wishes_timeout(request, &timeout_ms, &exchange->failure))
        return false;

    reply_empty(exchange, MHD_HTTP_NO_CONTENT);
    return sandbox_set_timeout(exchange->sandbox, timeout_ms, &exchange->failure);
}

static bool answer_network(struct exchange *exchange)
{
    struct failure *failure = &exchange->failure;
    json_auto_t *request = read_request(exchange, "allow_internet_access allowOut denyOut rules");
    bool is_offline;
    if (!request || !wishes_offline(request, request, &is_offline, failure))
        return false;

    reply_empty(exchange, MHD_HTTP_NO_CONTENT);
    if (is_offline)
        return sandbox_go_offline(exchange->sandbox, failure);

    CLEANUP(record_free) struct record record = sandbox_record(exchange->sandbox);
    if (record.is_offline)
        return refuse(failure, FAILURE_BAD_REQUEST, "the sandbox has lost its network for good");
    return true;
}

static json_t *start_twin(const struct server *server, const struct record *copy)
{
    struct failure failure;
    CLEANUP(sandbox_release) struct sandbox *twin = sandbox_create(server->fleet, copy, &failure);
    if (twin)
        return json_pack("{so}", "sandbox", sandbox_access(server, twin));
    return json_pack("{s{si so}}", "error", "code", (int)failure.status, "message",
                     json_guest_text(failure.error.text));
}

static bool answer_fork(struct exchange *exchange)
{
    struct failure *failure = &exchange->failure;
    json_auto_t *request = read_request(exchange, "timeout count");
    int64_t timeout_ms;
    if (!request || !wishes_timeout(request, &timeout_ms, failure))
        return false;

    json_int_t count = json_object_get(request, "count") ? json_get_integer(request, "count") : 1;
    if (count < 1 || count > FORKS_MAX)
        return refuse(failure, FAILURE_BAD_REQUEST, "the count is from 1 to %d", FORKS_MAX);

    CLEANUP(record_free) struct record copy = {0};
    if (!sandbox_copy(exchange->sandbox, &copy, failure))
        return false;
    copy.timeout_ms = timeout_ms;

    json_t *results = json_array();
    for (json_int_t i = 0; i < count; i++)
        json_array_append_new(results, start_twin(exchange->server, &copy));
    store_remove_checkpoint(exchange->server->fleet->store, &copy.checkpoint);

    reply_json(exchange, MHD_HTTP_CREATED, results);
    return true;
}

static bool check_snapshot_name(struct fleet *fleet, const char *name, struct failure *failure)
{
    if (!template_name_is_valid(name) || strchr(name, '/'))
        return refuse(failure, FAILURE_BAD_REQUEST,
                      "a name is up to %d letters, digits and _ - . : @", TEMPLATE_NAME_MAX);

    /* Otherwise a client could put a sandbox of its own making in a template's place. */
    if (find_requested_template(fleet, name))
        return refuse(failure, FAILURE_CONFLICT, "%s is the name of a template", name);
    return true;
}

/* A name that is used again comes to mean the newest snapshot. The older one keeps its id. */
static bool answer_snapshot(struct exchange *exchange)
{
    struct failure *failure = &exchange->failure;
    json_auto_t *request = read_request(exchange, "name");
    if (!request || !check_strings(request, "the request", failure))
        return false;

    const char *name = json_get_text(request, "name");
    if (name && !check_snapshot_name(exchange->server->fleet, name, failure))
        return false;

    CLEANUP(sandbox_release)
    struct sandbox *snapshot = sandbox_snapshot(exchange->sandbox, name ? name : "", failure);
    if (!snapshot)
        return false;

    CLEANUP(record_free) struct record record = sandbox_record(snapshot);
    reply_json(exchange, MHD_HTTP_CREATED, snapshot_information(&record));
    return true;
}

static bool find_named_snapshot(struct exchange *exchange)
{
    struct fleet *fleet = exchange->server->fleet;
    if (find_requested_template(fleet, exchange->argument))
        return refuse(&exchange->failure, FAILURE_FORBIDDEN,
                      "only the operator sets the templates");

    exchange->sandbox = fleet_find_snapshot(fleet, exchange->argument);
    if (!exchange->sandbox)
        return refuse(&exchange->failure, FAILURE_NOT_FOUND, "there is no such snapshot");
    return true;
}

const struct handler create_sandbox = {.answer = answer_create};
const struct handler describe_sandbox = {find_named_sandbox, .answer = answer_describe};
const struct handler kill_sandbox = {find_named_sandbox, .answer = answer_kill};
const struct handler connect_sandbox = {find_named_sandbox, .answer = answer_connect};
const struct handler pause_sandbox = {find_named_sandbox, .answer = answer_pause};
const struct handler fork_sandbox = {find_named_sandbox, .answer = answer_fork};
const struct handler set_sandbox_timeout = {find_named_sandbox, .answer = answer_timeout};
const struct handler set_sandbox_network = {find_named_sandbox, .answer = answer_network};
const struct handler create_snapshot = {find_named_sandbox, .answer = answer_snapshot};
const struct handler delete_snapshot = {find_named_snapshot, .answer = answer_kill};
