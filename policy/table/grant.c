#include "policy/table/grant.h"

#include <string.h>

#include "base/io.h"
#include "policy/rule.h"
#include "policy/table/credential.h"

#define RULES_MAX 1024
#define CA_MAX    (1 * MIB)
#define QUOTA_MAX (1024 * GIB)

static const char *const kind_names[] = {
    [GRANT_INPUT] = "input",   [GRANT_OUTPUT] = "output", [GRANT_VOLUME] = "volume",
    [GRANT_DISK] = "disk",     [GRANT_TCP] = "tcp",       [GRANT_URL] = "url",
    [GRANT_LISTEN] = "listen",
};

const char *grant_kind_name(enum grant_kind kind)
{
    return kind_names[kind];
}

static enum presence only_if(bool applies, enum presence presence)
{
    return applies ? presence : FORBIDDEN;
}

static bool decode_file_grant(struct decoder *decoder, json_t *json, struct grant *grant)
{
    bool has_quota = grant->kind == GRANT_OUTPUT || grant->kind == GRANT_VOLUME;
    const struct field fields[] = {
        {kind_names[grant->kind], .text = &grant->path, .check = check_path},
        {"size", only_if(has_quota, REQUIRED), .number = &grant->size, 1, QUOTA_MAX, &in_bytes},
        {"write", only_if(grant->kind == GRANT_DISK, REQUIRED), .flag = &grant->writable},
        {0},
    };

    grant->writable = has_quota;
    return decode_record(decoder, json, fields);
}

/* Holds a file grant against those before it. */
static bool place_file_grant(const struct table *table, const struct grant *grant,
                             struct error *error)
{
    if (strcmp(grant->path, "/") == 0)
        return fail(error, "it cannot replace the root: give it a path such as /data");

    size_t count = 1;
    for (const struct grant *other = table->grants; other < grant; other++) {
        if (grant_is_network(other))
            continue;

        count++;
        if (count > TABLE_FILE_GRANTS_MAX)
            return fail(error, "a task may have at most %d file grants", TABLE_FILE_GRANTS_MAX);
        if (path_is_within(grant->path, other->path) || path_is_within(other->path, grant->path))
            return fail(error, "%.200s overlaps %.200s of grant %s: put them side by side",
                        grant->path, other->path, other->name);
    }
    return true;
}

/* Holds a network grant against those before it. */
static bool place_endpoint(const struct table *table, struct grant *grant, struct error *error)
{
    struct endpoint *own = &grant->server;
    if (!endpoint_parse(grant->endpoint, grant->kind == GRANT_TCP, own, error))
        return false;
    if (grant->ca && own->scheme != SCHEME_HTTPS)
        return fail(error, "`ca` means nothing without https");

    for (const struct grant *other = table->grants; other < grant; other++) {
        if (!other->endpoint)
            continue;
        if (endpoint_covers(own, &other->server) || endpoint_covers(&other->server, own))
            return fail(error, "grant %s names this host and port too: merge the two", other->name);
    }
    return true;
}

static bool decode_budget(struct decoder *decoder, json_t *json, struct grant *grant)
{
    const struct field fields[] = {
        {"requests", OPTIONAL, .number = &grant->most_requests, 1, QUANTITY_MAX, &in_count},
        {"bytes", OPTIONAL, .number = &grant->most_bytes, 1, QUANTITY_MAX, &in_bytes},
        {0},
    };

    if (!decode_record(decoder, json, fields))
        return false;
    if (json_object_size(json) == 0)
        return fail(decoder->error, "a budget needs `requests` or `bytes`");
    return true;
}

static bool decode_rule(struct decoder *decoder, json_t *json, enum rule_kind kind,
                        struct grant_rule *rule)
{
    const struct field fields[] = {
        {"rule", .text = &rule->text},
        {"dry_run", only_if(kind == RULE_WRITE, OPTIONAL), .text = &rule->dry_run},
        {0},
    };

    if (!decode_record(decoder, json, fields))
        return false;
    if (!rule_check(rule->text, kind, decoder->error))
        return false;
    if (rule->dry_run && !rule_check_dry_run(rule->dry_run, decoder->error))
        return false;
    return true;
}

/* A NULL list is an empty one. */
static bool decode_rules(struct decoder *decoder, json_t *list, enum rule_kind kind,
                         struct grant_rules *rules)
{
    rules->count = json_array_size(list);
    rules->items = decoder_allocate(decoder, rules->count, sizeof *rules->items);

    for (size_t i = 0; i < rules->count; i++) {
        if (!decode_rule(decoder, json_array_get(list, i), kind, &rules->items[i]))
            return false;
    }
    return true;
}

static bool decode_range(struct decoder *decoder, json_t *json, struct grant *grant)
{
    decoder->culprit = json;
    grant->range = decoder_allocate(decoder, 1, sizeof *grant->range);
    return address_range_parse(grant->address, grant->range, decoder->error);
}

static bool check_ca(const char *text, struct error *error)
{
    if (strlen(text) > CA_MAX || strncmp(text, TABLE_CA_BEGIN, strlen(TABLE_CA_BEGIN)) != 0)
        return fail(error, "`ca` must be at most 1MiB of PEM certificates");
    return true;
}

static bool check_websocket(const char *text, struct error *error)
{
    return rule_check(text, RULE_WEBSOCKET, error);
}

static bool check_graphql(const char *text, struct error *error)
{
    return rule_check(text, RULE_GRAPHQL, error);
}

static bool decode_network_grant(struct decoder *decoder, json_t *json, struct grant *grant)
{
    enum presence url_needs = only_if(grant->kind == GRANT_URL, REQUIRED);
    enum presence url_takes = only_if(grant->kind == GRANT_URL, OPTIONAL);
    enum presence dialler_needs = only_if(grant->kind != GRANT_LISTEN, REQUIRED);
    enum presence dialler_takes = only_if(grant->kind != GRANT_LISTEN, OPTIONAL);
    uint64_t port = 0;
    json_t *budget = NULL, *read = NULL, *write = NULL, *secret = NULL, *identity = NULL;
    const struct field fields[] = {
        {kind_names[grant->kind], dialler_needs, .text = &grant->endpoint},
        {"listen", only_if(grant->kind == GRANT_LISTEN, REQUIRED), .number = &port, 1, UINT16_MAX,
         &in_count},
        {"address", dialler_takes, .text = &grant->address},
        {"timeout", dialler_takes, .number = &grant->timeout_ms, 1, YEAR_MS, &in_ms},
        {"expires", OPTIONAL, .number = &grant->expires_ms, 1, YEAR_MS, &in_ms},
        {"budget", OPTIONAL, .object = &budget},
        {"ca", url_takes, .text = &grant->ca, .check = check_ca},
        {"read", url_needs, .list = &read, .most = RULES_MAX},
        {"write", url_needs, .list = &write, .most = RULES_MAX},
        {"websocket", url_needs, .texts = &grant->websocket, .check = check_websocket,
         .most = RULES_MAX},
        {"graphql", url_takes, .text = &grant->graphql, .check = check_graphql},
        {"secret", url_takes, .object = &secret},
        {"identity", url_takes, .object = &identity},
        {0},
    };
    if (!decode_record(decoder, json, fields))
        return false;
    grant->port = (uint16_t)port;

    if (grant->address && !decode_range(decoder, json_object_get(json, "address"), grant))
        return false;
    if (budget && !decode_budget(decoder, budget, grant))
        return false;
    if (!decode_rules(decoder, read, RULE_READ, &grant->read))
        return false;
    if (!decode_rules(decoder, write, RULE_WRITE, &grant->write))
        return false;

    if (secret && identity)
        return reject(decoder, identity, "a grant has a `secret` or an `identity`, not both");
    if (secret)
        return decode_secret(decoder, secret, &grant->credential);
    if (identity)
        return decode_identity(decoder, identity, &grant->credential);
    return true;
}

/* Returns the value of the key that says the kind. With two such keys, the second is unknown. */
static const json_t *find_kind(const json_t *json, enum grant_kind *kind)
{
    for (size_t i = 0; i < ARRAY_COUNT(kind_names); i++) {
        const json_t *value = json_object_get(json, kind_names[i]);
        if (value) {
            *kind = (enum grant_kind)i;
            return value;
        }
    }
    return NULL;
}

static bool decode_grant(struct decoder *decoder, json_t *json, struct grant *grant)
{
    const json_t *place = find_kind(json, &grant->kind);
    if (!place)
        return reject(decoder, json, "it is of no known kind");

    if (grant->kind == GRANT_LISTEN)
        return decode_network_grant(decoder, json, grant);

    if (grant_is_network(grant)) {
        if (!decode_network_grant(decoder, json, grant))
            return false;
        decoder->culprit = place;
        return place_endpoint(decoder->table, grant, decoder->error);
    }

    if (!decode_file_grant(decoder, json, grant))
        return false;
    decoder->culprit = place;
    return place_file_grant(decoder->table, grant, decoder->error);
}

bool decode_grants(struct decoder *decoder, json_t *json)
{
    struct table *table = decoder->table;
    const char *name;
    json_t *value;

    table->grants = decoder_allocate(decoder, json_object_size(json), sizeof *table->grants);
    json_object_foreach (json, name, value) {
        struct grant *grant = &table->grants[table->grant_count++];
        grant->name = name;

        decoder->culprit = value;
        if (!check_name(name, decoder->error))
            return false;
        if (!decode_grant(decoder, value, grant))
            return fail(decoder->error, "grant %s: %s", name, decoder->error->text);
    }
    return true;
}
