#include "clients/serve/api/descriptions.h"

#include <string.h>

#include "clients/serve/api/handlers.h"

static const char *const default_names[] = {"base", "code-interpreter-v1"};

json_t *sandbox_information(const struct sandbox *sandbox)
{
    const struct record *record = &sandbox->record;
    const struct template *template = templates_find(sandbox->fleet->templates, record->template);
    const json_t *limits = template ? json_object_get(template->table, "limits") : NULL;

    json_t *object = json_object();
    json_set_text(object, "sandboxID", record->id.text);
    json_set_text(object, "templateID", record->template);
    json_set_text(object, "alias", record->template);
    json_set_text(object, "envdVersion", ENVD_VERSION);
    json_set_text(object, "state", sandbox->vm ? "running" : "paused");
    json_object_set(object, "metadata", record->metadata);
    json_object_set_new(object, "startedAt", json_time_ms(record->started_ms));
    json_object_set_new(object, "endAt", json_time_ms(record->ends_ms));
    json_set_integer(object, "cpuCount", (uint64_t)MAX(json_get_integer(limits, "cpus"), 1));
    json_set_integer(object, "memoryMB", template ? template->memory / MIB : 0);

    if (record->is_offline)
        json_object_set_new(object, "allowInternetAccess", json_false());
    json_object_set_new(object, "network",
                        json_pack("{sb}", "allowPublicTraffic", !record->is_private));
    json_object_set_new(object, "lifecycle",
                        json_pack("{ss sb}", "onTimeout",
                                  record->pauses_at_timeout ? "pause" : "kill", "autoResume",
                                  record->resumes_by_traffic));
    return object;
}

json_t *snapshot_information(const struct record *record)
{
    json_t *names = *record->name ? json_pack("[s]", record->name) : json_array();
    return json_pack("{ss so}", "snapshotID", record->id.text, "names", names);
}

json_t *sandbox_access(const struct server *server, struct sandbox *sandbox)
{
    CLEANUP(record_free) struct record record = sandbox_record(sandbox);
    json_t *object = json_object();
    json_set_text(object, "sandboxID", record.id.text);
    json_set_text(object, "templateID", record.template);
    json_set_text(object, "envdVersion", ENVD_VERSION);
    json_set_text(object, "envdAccessToken", record.access_token.text);
    json_set_text(object, "trafficAccessToken", record.traffic_token.text);

    const struct listener *listener = &server->listener;
    json_object_set_new(object, "domain", json_sprintf("%s:%u", listener->domain, listener->port));
    return object;
}

bool find_named_sandbox(struct exchange *exchange)
{
    exchange->sandbox = fleet_find(exchange->server->fleet, exchange->argument);
    if (!exchange->sandbox)
        return refuse(&exchange->failure, FAILURE_NOT_FOUND, "there is no such sandbox");
    return true;
}

const struct template *find_requested_template(const struct fleet *fleet, const char *name)
{
    const struct template *named = templates_find(fleet->templates, name);
    if (named)
        return named;

    for (size_t i = 0; i < ARRAY_COUNT(default_names); i++)
        if (strcmp(name, default_names[i]) == 0)
            return &fleet->templates->items[0];
    return NULL;
}
