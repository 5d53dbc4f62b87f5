/*
 * Decodes a capability table, of which nothing is trusted: it may be from a stranger's image. Every
 * key must be known and every value in range, so the code that enforces a table checks neither.
 * This file decodes the top, the limits and the bands, and grant.c the grants.
 */
#include "policy/table.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "policy/table/grant.h"

#define BANDS_MAX         64
#define NARROWINGS_MAX    64
#define VARIABLE_NAME_MAX 255
#define LIMITS_MAX        15

/* It is not written into the table, so that a spec without the key keeps its digest. */
#define SCRATCH_DEFAULT GIB

static bool check_variable(const char *name, struct error *error)
{
    if (!is_word(name, "_.-", VARIABLE_NAME_MAX))
        return fail(error,
                    "\"%.80s\" cannot name a variable: use up to %d letters, digits and _ . -",
                    name, VARIABLE_NAME_MAX);
    return true;
}

/* A base image may set any variable that Linux allows, such as bash's BASH_FUNC_f%%. */
static bool check_set_variable(const char *name, struct error *error)
{
    size_t length = 0;
    while ((unsigned char)name[length] >= ' ' && name[length] != '=')
        length++;

    if (length == 0 || length > VARIABLE_NAME_MAX || name[length] != '\0')
        return fail(error,
                    "\"%.80s\" cannot name a variable: use up to %d bytes, with no = or control "
                    "character",
                    name, VARIABLE_NAME_MAX);
    return true;
}

/* Moves past a user's or a group's number. NULL if there is none. */
static const char *skip_id(const char *text)
{
    size_t length = strspn(text, "0123456789");
    if (length == 0 || strtoull(text, NULL, 10) >= UINT32_MAX)
        return NULL;
    return text + length;
}

static bool check_user(const char *text, struct error *error)
{
    const char *at = skip_id(text);
    for (size_t groups = 0; at && groups < TABLE_USER_GROUPS_MAX; groups++) {
        if (*at != (groups == 0 ? ':' : ','))
            break;
        at = skip_id(at + 1);
        if (at && *at == ':' && strlen(at) < PATH_MAX)
            return true;
    }
    return fail(error, "user must be UID:GID[,GID...]:HOME");
}

static bool decode_env(struct decoder *decoder, json_t *json)
{
    struct words *env = &decoder->table->env;
    const char *name;
    json_t *value;

    env->items = decoder_allocate(decoder, json_object_size(json), sizeof *env->items);
    json_object_foreach (json, name, value) {
        const char *text;

        decoder->culprit = value;
        if (!check_set_variable(name, decoder->error))
            return false;
        if (!decode_field(decoder, value, &(struct field){name, .text = &text}))
            return false;

        size_t length = strlen(name) + strlen("=") + strlen(text);
        char *pair = decoder_allocate(decoder, length, 1);
        snprintf(pair, length + 1, "%s=%s", name, text);
        env->items[env->count++] = pair;
    }
    return true;
}

struct limit_fields {
    struct field each[LIMITS_MAX + 1];
};

/* The table leaves an optional limit out if the spec does. */
static struct limit_fields fields_of(struct limits *limits)
{
    return (struct limit_fields){{
        {"memory", REQUIRED, .number = &limits->memory, 16 * MIB, 256 * GIB, &in_bytes},
        {"time", REQUIRED, .number = &limits->time_ms, 1, YEAR_MS, &in_ms},
        {"output", REQUIRED, .number = &limits->output, 0, QUANTITY_MAX, &in_bytes},
        {"scratch", OPTIONAL, .number = &limits->scratch, 0, 1024 * GIB, &in_bytes},
        {"cpus", OPTIONAL, .number = &limits->cpus, 1, TABLE_CPUS_MAX, &in_count},
        {"cpu_time", OPTIONAL, .number = &limits->cpu_time_ms, 1, YEAR_MS, &in_ms},
        {"cpu", OPTIONAL, .number = &limits->cpu_percent, 1, 100 * limits->cpus, &in_percent},
        {"disk_rate", OPTIONAL, .number = &limits->disk_rate, KIB, 1024 * GIB, &in_rate},
        {"net_rate", OPTIONAL, .number = &limits->net_rate, KIB, 1024 * GIB, &in_rate},
    }};
}

static bool decode_limits(struct decoder *decoder, json_t *json)
{
    /* The range of `cpu` depends on `cpus`, so at first it is taken at its widest. */
    struct limits *limits = &decoder->table->limits;
    limits->cpus = TABLE_CPUS_MAX;
    struct limit_fields fields = fields_of(limits);

    limits->cpus = 1;
    limits->scratch = SCRATCH_DEFAULT;
    if (!decode_record(decoder, json, fields.each))
        return false;

    if (limits->cpu_percent > 100 * limits->cpus)
        return reject(decoder, json_object_get(json, "cpu"),
                      "cpu: %lu%% is above 100%% for each vCPU, and cpus is %lu",
                      limits->cpu_percent, limits->cpus);
    return true;
}

static bool lower(const struct field *limit, const char *text, struct error *error)
{
    uint64_t value;
    if (!quantity_parse(limit->measure, text, &value, error))
        return false;
    if (!check_range(limit, value, error))
        return false;

    uint64_t present = *limit->number;
    /* A 0 that the spec could not have asked for stands for no limit. */
    bool is_unlimited = present < limit->least;
    /* Guard: limits-go-down */
    if (!is_unlimited && value > present)
        return fail(error, "it can only lower a limit, and the spec's is %s",
                    quantity_format(limit->measure, present).text);

    *limit->number = value;
    return true;
}

static bool refuse_unknown(const struct field *fields, struct error *error)
{
    CLEANUP(buffer_free) struct buffer names = {0};

    for (const struct field *limit = fields; limit->key; limit++) {
        if (limit > fields)
            buffer_append_text(&names, limit[1].key ? ", " : " and ");
        buffer_append_text(&names, limit->key);
    }
    return fail(error, "the limits that cordon enforces are %s", names.data);
}

static bool lower_named(const struct field *fields, const char *assignment, struct error *error)
{
    for (const struct field *limit = fields; limit->key; limit++) {
        size_t length = strlen(limit->key);

        if (strncmp(assignment, limit->key, length) == 0 && assignment[length] == '=')
            return lower(limit, assignment + length + 1, error);
    }
    return refuse_unknown(fields, error);
}

/* --limit is held to the same ranges as the table. */
bool limits_lower(struct limits *limits, const char *assignment, struct error *error)
{
    struct limit_fields fields = fields_of(limits);

    if (!lower_named(fields.each, assignment, error))
        return fail(error, "--limit %s: %s", assignment, error->text);
    return true;
}

static bool find_network_grant(struct decoder *decoder, const char *name,
                               const struct grant **grant)
{
    *grant = table_grant(decoder->table, name);

    if (!*grant || !grant_is_network(*grant))
        return fail(decoder->error, "there is no url, tcp or listen grant named \"%.80s\"", name);
    return true;
}

static bool find_band(struct decoder *decoder, const json_t *name, const struct band **band)
{
    *band = table_band(decoder->table, json_string_value(name));

    if (!*band)
        return reject(decoder, name, "`bands` has no band named \"%.80s\"",
                      json_string_value(name));
    return true;
}

/* A member is GRANT, GRANT.read or GRANT.write. */
static bool add_member(struct decoder *decoder, struct band *band, const char *member)
{
    const char *part = strchrnul(member, '.');
    CLEANUP(free_text) char *name = xstrndup(member, (size_t)(part - member));

    const struct grant *grant;
    if (!find_network_grant(decoder, name, &grant))
        return false;
    uint64_t bit = grant_bit(decoder->table, grant);

    if (!*part) {
        band->read |= bit;
        band->write |= bit;
    } else if (grant->kind != GRANT_URL) {
        return fail(decoder->error, "%s is opaque TCP, and has no parts: list it whole", name);
    } else if (strcmp(part, ".read") == 0) {
        band->read |= bit;
    } else if (strcmp(part, ".write") == 0) {
        band->write |= bit;
    } else {
        return fail(decoder->error, "a band lists GRANT, GRANT.read or GRANT.write");
    }
    return true;
}

static bool decode_band(struct decoder *decoder, json_t *json, struct band *band)
{
    decoder->culprit = json;
    if (!check_name(band->name, decoder->error))
        return false;

    struct words members = {0};
    if (!decode_field(decoder, json, &(struct field){band->name, .texts = &members}))
        return false;

    for (size_t i = 0; i < members.count; i++) {
        decoder->culprit = json_array_get(json, i);
        if (!add_member(decoder, band, members.items[i]))
            return false;
    }
    return true;
}

static bool decode_narrowing(struct decoder *decoder, json_t *json, struct narrowing *narrowing)
{
    const char *used = NULL;
    const char *to;
    enum presence denials = json_object_get(json, "after_use") ? FORBIDDEN : REQUIRED;
    const struct field fields[] = {
        {"after_denials", denials, .number = &narrowing->after_denials, 1, QUANTITY_MAX, &in_count},
        {"after_use", OPTIONAL, .text = &used},
        {"to", .text = &to},
        {0},
    };

    if (!decode_record(decoder, json, fields))
        return false;
    if (used && !find_network_grant(decoder, used, &narrowing->after_use))
        return false;
    return find_band(decoder, json_object_get(json, "to"), &narrowing->to);
}

static bool decode_narrowings(struct decoder *decoder, json_t *list)
{
    struct table *table = decoder->table;

    table->narrowing_count = json_array_size(list);
    table->narrowings =
        decoder_allocate(decoder, table->narrowing_count, sizeof *table->narrowings);

    for (size_t i = 0; i < table->narrowing_count; i++) {
        if (!decode_narrowing(decoder, json_array_get(list, i), &table->narrowings[i]))
            return false;
    }
    return true;
}

/* `json` is the whole table, whose keys have had their types checked and its grants decoded. */
static bool decode_bands(struct decoder *decoder, json_t *json)
{
    struct table *table = decoder->table;
    json_t *bands = json_object_get(json, "bands");
    const char *name;
    json_t *members;

    table->bands = decoder_allocate(decoder, json_object_size(bands), sizeof *table->bands);
    json_object_foreach (bands, name, members) {
        struct band *band = &table->bands[table->band_count++];

        band->name = name;
        if (!decode_band(decoder, members, band))
            return false;
    }

    const json_t *start = json_object_get(json, "start_band");
    if (start && !find_band(decoder, start, &table->start_band))
        return false;
    if (!start && table->band_count)
        return reject(decoder, bands, "with `bands`, name the first one: start_band: %s",
                      table->bands[0].name);

    return decode_narrowings(decoder, json_object_get(json, "narrow"));
}

static bool decode_table(struct decoder *decoder, json_t *json)
{
    struct table *table = decoder->table;

    /* This comes first, since another version's keys would be unknown here. */
    if (json_get_integer(json, "version") != TABLE_VERSION)
        return reject(decoder, json, "this cordon reads only version %d", TABLE_VERSION);

    uint64_t version;
    const char *start_band;
    json_t *env, *limits, *grants, *bands, *narrow;
    const struct field fields[] = {
        {"version", .number = &version, 0, TABLE_VERSION, &in_count},
        {"program", .text = &table->program, .check = check_path},
        {"args", .texts = &table->args},
        {"env", .object = &env},
        {"params", .texts = &table->params, .check = check_variable},
        {"workdir", .text = &table->workdir, .check = check_path},
        {"user", OPTIONAL, .text = &table->user, .check = check_user},
        {"spawn", .flag = &table->spawn},
        {"limits", .object = &limits},
        {"grants", .object = &grants, .most = TABLE_GRANTS_MAX},
        {"bands", .object = &bands, .most = BANDS_MAX},
        {"start_band", OPTIONAL, .text = &start_band},
        {"narrow", .list = &narrow, .most = NARROWINGS_MAX},
        {0},
    };
    if (!decode_record(decoder, json, fields))
        return false;

    if (!decode_env(decoder, env))
        return false;
    if (!decode_limits(decoder, limits))
        return false;
    if (!decode_grants(decoder, grants))
        return false;
    return decode_bands(decoder, json);
}

bool table_from_json(json_t *json, struct table *table, const json_t **culprit, struct error *error)
{
    *table = (struct table){.json = json_incref(json)};
    struct decoder decoder = {.table = table, .error = error};

    if (decode_table(&decoder, json))
        return true;

    *culprit = decoder.culprit;
    table_free(table);
    return false;
}

/* One table has one text, so no reader can see in it what another does not. */
static bool is_canonical(json_t *json, const void *bytes, size_t size)
{
    CLEANUP(free_text) char *text = json_dumps(json, TABLE_JSON_FORM);

    return text && strlen(text) == size && memcmp(text, bytes, size) == 0;
}

static bool decode_text(const void *bytes, size_t size, struct table *table, struct error *error)
{
    json_error_t problem;
    json_auto_t *json = json_loadb(bytes, size, JSON_REJECT_DUPLICATES, &problem);
    if (!json)
        return fail(error, "%s", problem.text);
    if (!is_canonical(json, bytes, size))
        return fail(error, "it is not in canonical form");

    const json_t *culprit;
    return table_from_json(json, table, &culprit, error);
}

bool table_decode(const void *bytes, size_t size, struct table *table, struct error *error)
{
    if (!size || size > TABLE_SIZE_MAX)
        return fail(error, "the capability table is empty or too large");
    if (!decode_text(bytes, size, table, error))
        return fail(error, "the capability table is not valid: %s", error->text);
    return true;
}

void table_free(struct table *table)
{
    void **blocks = (void **)table->blocks.data;

    for (size_t i = 0; i < table->blocks.size / sizeof *blocks; i++)
        free(blocks[i]);
    buffer_free(&table->blocks);
    json_decref(table->json);
    *table = (struct table){0};
}

const struct grant *table_grant(const struct table *table, const char *name)
{
    for (size_t i = 0; i < table->grant_count; i++) {
        if (strcmp(table->grants[i].name, name) == 0)
            return &table->grants[i];
    }
    return NULL;
}

const struct band *table_band(const struct table *table, const char *name)
{
    for (size_t i = 0; i < table->band_count; i++) {
        if (strcmp(table->bands[i].name, name) == 0)
            return &table->bands[i];
    }
    return NULL;
}
