#include "clients/serve/api/wishes.h"

#include <string.h>

#include "clients/serve/http/exchange.h"

#define TIMEOUT_DEFAULT 300
#define TIMEOUT_MAX     (365 * 24 * 3600)
#define STRINGS_MAX     (128 * KIB) /* of the metadata, and of the variables */
#define ALL_TRAFFIC     "0.0.0.0/0"

static json_t *member(const json_t *object, const char *name)
{
    json_t *value = json_object_get(object, name);
    return json_is_null(value) ? NULL : value;
}

bool wishes_timeout(const json_t *request, int64_t *timeout_ms, struct failure *failure)
{
    const json_t *timeout = member(request, "timeout");
    json_int_t seconds = timeout ? json_integer_value(timeout) : TIMEOUT_DEFAULT;
    if ((timeout && !json_is_integer(timeout)) || seconds < 0 || seconds > TIMEOUT_MAX)
        return refuse(failure, FAILURE_BAD_REQUEST, "a time-out is from 0 to %d whole seconds",
                      TIMEOUT_MAX);

    *timeout_ms = seconds * 1000;
    return true;
}

bool wishes_flag(const json_t *request, const char *name, bool *flag, struct failure *failure)
{
    const json_t *value = member(request, name);
    if (value && !json_is_boolean(value))
        return refuse(failure, FAILURE_BAD_REQUEST, "\"%s\" must be true or false", name);

    if (value)
        *flag = json_is_true(value);
    return true;
}

static bool is_empty(const json_t *value)
{
    bool is_collection = json_is_array(value) || json_is_object(value);
    return !value || (is_collection && json_array_size(value) + json_object_size(value) == 0);
}

static bool denies_all(const json_t *denied)
{
    size_t i;
    const json_t *range;
    json_array_foreach (denied, i, range)
        if (json_is_string(range) && strcmp(json_string_value(range), ALL_TRAFFIC) == 0)
            return true;
    return false;
}

bool wishes_offline(const json_t *request, json_t *network, bool *is_offline,
                    struct failure *failure)
{
    bool is_allowed = true;
    if (!wishes_flag(request, "allow_internet_access", &is_allowed, failure))
        return false;

    const json_t *denied = member(network, "denyOut");
    bool has_other_rules = !is_empty(member(network, "allowOut")) ||
                           !is_empty(member(network, "rules")) ||
                           (!is_empty(denied) && !denies_all(denied));
    if (has_other_rules)
        return refuse(failure, FAILURE_BAD_REQUEST,
                      "cordon does not support allowOut, rules, or a denyOut short of all traffic. "
                      "A sandbox reaches what its template's spec grants, or nothing");

    *is_offline = !is_allowed || denies_all(denied);
    return true;
}

static bool apply_network(json_t *request, struct record *record, struct failure *failure)
{
    json_t *network = member(request, "network");
    if (!check_members(network, "allowOut denyOut rules allowPublicTraffic", failure))
        return false;

    bool is_offline, is_public = !record->is_private;
    if (!wishes_offline(request, network, &is_offline, failure))
        return false;
    if (!wishes_flag(network, "allowPublicTraffic", &is_public, failure))
        return false;

    /* The snapshot of a sandbox that was offline may hold what must not get out. */
    if (record->is_offline && json_is_true(member(request, "allow_internet_access")))
        return refuse(failure, FAILURE_BAD_REQUEST, "the snapshot has lost its network for good");

    /* A checkpoint's grants can be revoked only once it runs, which would be too late. */
    bool is_new = *record->checkpoint.text == '\0';
    if (is_offline && !is_new && !record->is_offline)
        return refuse(failure, FAILURE_BAD_REQUEST,
                      "take the network away before the snapshot is made, with updateNetwork");

    if (is_new)
        record->is_offline = record->began_offline = is_offline;
    record->is_private = !is_public;
    return true;
}

static bool apply_lifecycle(json_t *request, struct record *record, struct failure *failure)
{
    json_t *resuming = member(request, "autoResume");
    if (!check_members(resuming, "enabled", failure))
        return false;
    if (!wishes_flag(resuming, "enabled", &record->resumes_by_traffic, failure))
        return false;
    if (!wishes_flag(request, "autoPause", &record->pauses_at_timeout, failure))
        return false;

    bool keeps_memory = true;
    if (!wishes_flag(request, "autoPauseMemory", &keeps_memory, failure))
        return false;
    if (!keeps_memory)
        return refuse(failure, FAILURE_BAD_REQUEST, "cordon does not support keepMemory: false");
    return wishes_timeout(request, &record->timeout_ms, failure);
}

/* The record's object may be shared, so it is replaced and not changed. */
static bool merge_strings(json_t **object, json_t *added, const char *what, struct failure *failure)
{
    json_t *merged = json_copy(*object);
    if (added)
        json_object_update(merged, added);
    json_decref(*object);
    *object = merged;

    if (json_dumpb(merged, NULL, 0, JSON_COMPACT) > STRINGS_MAX)
        return refuse(failure, FAILURE_TOO_LARGE, "%s take over %llu KiB", what, STRINGS_MAX / KIB);
    return true;
}

bool wishes_apply(json_t *request, struct record *record, struct failure *failure)
{
    if (!check_members(request,
                       "templateID timeout metadata envVars allow_internet_access network "
                       "autoPause autoPauseMemory autoResume",
                       failure))
        return false;

    json_t *metadata = member(request, "metadata"), *variables = member(request, "envVars");
    if (!check_strings(metadata, "the metadata", failure) || !check_variables(variables, failure))
        return false;
    if (!merge_strings(&record->metadata, metadata, "the metadata", failure))
        return false;
    if (!merge_strings(&record->variables, variables, "the variables", failure))
        return false;

    if (!apply_network(request, record, failure))
        return false;
    return apply_lifecycle(request, record, failure);
}
