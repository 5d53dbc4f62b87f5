#include "policy/table.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "policy/decode.h"

#define BANDS_MAX         64
#define NARROWINGS_MAX    64
#define VARIABLE_NAME_MAX 255

struct limit_fields {
    struct field each[8];
};

/* The table leaves an optional limit out if the spec does. */
static struct limit_fields fields_of(struct limits *limits)
{
    return (struct limit_fields){{
        {"memory", REQUIRED, .number = &limits->memory, 16 * MIB, 256 * GIB, &in_bytes},
        {"time", REQUIRED, .number = &limits->time_ms, 1, YEAR_MS, &in_ms},
        {"output", REQUIRED, .number = &limits->output, 0, QUANTITY_MAX, &in_bytes},
        {"cpu_time", OPTIONAL, .number = &limits->cpu_time_ms, 1, YEAR_MS, &in_ms},
        {"cpu", OPTIONAL, .number = &limits->cpu_percent, 1, 100, &in_percent},
        {"disk_rate", OPTIONAL, .number = &limits->disk_rate, KIB, 1024 * GIB, &in_rate},
        {"net_rate", OPTIONAL, .number = &limits->net_rate, KIB, 1024 * GIB, &in_rate},
    }};
}

bool limits_lower(struct limits *limits, const char *assignment, struct error *error)
{
    struct limit_fields fields = fields_of(limits);
    for (const struct field *limit = fields.each; limit->key; limit++) {
        size_t length = strlen(limit->key);
        if (strncmp(assignment, limit->key, length) != 0 || assignment[length] != '=')
            continue;
        uint64_t value, *present = limit->number;
        if (!quantity_parse(limit->measure, assignment + length + 1, &value, error) ||
            !check_range(limit, value, error))
            return fail(error, "--limit %s: %s", assignment, error->text);
        if (value > *present && (*present || limit->presence == REQUIRED))
            return fail(error, "--limit %s: it can only lower a limit, and the spec's is %s",
                        assignment, quantity_format(limit->measure, *present).text);
        *present = value;
        return true;
    }
    return fail(error,
                "--limit %s: the limits that cordon enforces are memory, time, output, "
                "cpu_time, cpu, disk_rate and net_rate",
                assignment);
}

typedef bool member_decoder(struct decoder *decoder, const char *name, json_t *value);

static bool decode_members(struct decoder *decoder, json_t *object, member_decoder *decode)
{
    const char *name;
    json_t *value;
    json_object_foreach (object, name, value) {
        decoder->culprit = value;
        if (!decode(decoder, name, value))
            return false;
    }
    return true;
}

static bool check_variable(const char *name, struct error *error)
{
    return is_word(name, "_.-", VARIABLE_NAME_MAX) ||
           fail(error, "\"%.80s\" cannot name a variable: use up to %d letters, digits and _ . -",
                name, VARIABLE_NAME_MAX);
}

static bool check_name(const char *name, struct error *error)
{
    return (is_word(name, "_-", TABLE_NAME_MAX) && *name != '-') ||
           fail(
               error,
               "\"%.80s\" cannot name a grant or band: use up to %d ASCII letters, digits, _ and -",
               name, TABLE_NAME_MAX);
}

static bool add_variable(struct decoder *decoder, const char *name, json_t *value)
{
    const char *text;
    if (!check_variable(name, decoder->error) ||
        !decode_field(decoder, value, &(struct field){name, .text = &text}))
        return false;
    char *pair = decoder_allocate(decoder, strlen(name) + 1 + strlen(text), 1);
    sprintf(pair, "%s=%s", name, text);
    decoder->table->env.items[decoder->table->env.count++] = pair;
    return true;
}

static bool add_grant(struct decoder *decoder, const char *name, json_t *value)
{
    struct grant *grant = &decoder->table->grants[decoder->table->grant_count++];
    grant->name = name;
    return check_name(name, decoder->error) &&
           (decode_grant(decoder, value, grant) ||
            fail(decoder->error, "grant %s: %s", name, decoder->error->text));
}

static bool find_network_grant(struct decoder *decoder, const char *name,
                               const struct grant **grant)
{
    return ((*grant = table_grant(decoder->table, name)) && grant_is_network(*grant)) ||
           fail(decoder->error, "there is no url or tcp grant named \"%.80s\"", name);
}

static bool add_band_member(struct decoder *decoder, struct band *band, const char *text)
{
    const char *part = strchrnul(text, '.');
    CLEANUP(free_text) char *name = xstrndup(text, (size_t)(part - text));
    const struct grant *grant;
    if (!find_network_grant(decoder, name, &grant))
        return false;
    bool reads = strcmp(part, ".read") == 0, writes = strcmp(part, ".write") == 0;
    if (*part && grant->kind == GRANT_TCP)
        return fail(decoder->error, "%s is opaque TCP, and has no parts: list it whole", name);
    if (*part && !reads && !writes)
        return fail(decoder->error, "a band lists GRANT, GRANT.read or GRANT.write");
    band->read |= writes ? 0 : grant_bit(decoder->table, grant);
    band->write |= reads ? 0 : grant_bit(decoder->table, grant);
    return true;
}

static bool add_band(struct decoder *decoder, const char *name, json_t *value)
{
    struct band *band = &decoder->table->bands[decoder->table->band_count++];
    struct strings members = {0};
    band->name = name;
    bool valid = check_name(name, decoder->error) &&
                 decode_field(decoder, value, &(struct field){name, .texts = &members});
    for (size_t i = 0; valid && i < members.count; i++) {
        decoder->culprit = json_array_get(value, i);
        valid = add_band_member(decoder, band, members.items[i]);
    }
    return valid;
}

/* Finds the band that a checked record names under `key`, if it names one. */
static bool find_band(struct decoder *decoder, json_t *record, const char *key,
                      const struct band **band)
{
    const json_t *name = json_object_get(record, key);
    return !name || (*band = table_band(decoder->table, json_string_value(name))) ||
           reject(decoder, name, "`bands` has no band named \"%.80s\"", json_string_value(name));
}

static bool decode_narrowing(struct decoder *decoder, json_t *json, struct narrowing *narrowing)
{
    const char *used = NULL, *to;
    enum presence denials = json_object_get(json, "after_use") ? FORBIDDEN : REQUIRED;
    const struct field fields[] = {
        {"after_denials", denials, .number = &narrowing->after_denials, 1, QUANTITY_MAX, &in_count},
        {"after_use", OPTIONAL, .text = &used},
        {"to", .text = &to},
        {0},
    };
    return decode_record(decoder, json, fields) &&
           (!used || find_network_grant(decoder, used, &narrowing->after_use)) &&
           find_band(decoder, json, "to", &narrowing->to);
}

static bool decode_table(struct decoder *decoder, json_t *json)
{
    struct table *table = decoder->table;
    if (json_get_integer(json, "version") != TABLE_VERSION)
        return reject(decoder, json, "this cordon reads only version %d", TABLE_VERSION);
    json_t *env, *limits, *grants, *bands, *narrow;
    const char *start_band = NULL;
    const struct field fields[] = {
        {"version", .number = &(uint64_t){0}, 0, TABLE_VERSION, &in_count},
        {"program", .text = &table->program, .check = check_path},
        {"args", .texts = &table->args},
        {"env", .object = &env},
        {"params", .texts = &table->params, .check = check_variable},
        {"workdir", .text = &table->workdir, .check = check_path},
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
    table->env.items = decoder_allocate(decoder, json_object_size(env), sizeof *table->env.items);
    table->grants = decoder_allocate(decoder, json_object_size(grants), sizeof *table->grants);
    table->bands = decoder_allocate(decoder, json_object_size(bands), sizeof *table->bands);
    table->narrowing_count = json_array_size(narrow);
    table->narrowings = decoder_allocate(decoder, NARROWINGS_MAX, sizeof *table->narrowings);
    bool valid = decode_members(decoder, env, add_variable) &&
                 decode_record(decoder, limits, fields_of(&table->limits).each) &&
                 decode_members(decoder, grants, add_grant) &&
                 decode_members(decoder, bands, add_band) &&
                 find_band(decoder, json, "start_band", &table->start_band);
    if (valid && table->band_count && !start_band)
        return reject(decoder, bands, "with `bands`, name the first one: start_band: %s",
                      table->bands[0].name);
    for (size_t i = 0; valid && i < table->narrowing_count; i++)
        valid = decode_narrowing(decoder, json_array_get(narrow, i), &table->narrowings[i]);
    return valid;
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

bool table_decode(const void *bytes, size_t size, struct table *table, struct error *error)
{
    if (!size || size > TABLE_SIZE_MAX)
        return fail(error, "the capability table is empty or too large");
    json_error_t problem;
    json_auto_t *json = json_loadb(bytes, size, JSON_REJECT_DUPLICATES, &problem);
    const json_t *culprit;
    bool valid = (json || fail(error, "%s", problem.text)) &&
                 (is_canonical(json, bytes, size) || fail(error, "it is not in canonical form")) &&
                 table_from_json(json, table, &culprit, error);
    return valid || fail(error, "the capability table is not valid: %s", error->text);
}

void table_free(struct table *table)
{
    for (size_t i = 0; i < table->blocks.size / sizeof(void *); i++)
        free(((void **)table->blocks.data)[i]);
    buffer_free(&table->blocks);
    json_decref(table->json);
    *table = (struct table){0};
}

const struct grant *table_grant(const struct table *table, const char *name)
{
    for (size_t i = 0; i < table->grant_count; i++)
        if (strcmp(table->grants[i].name, name) == 0)
            return &table->grants[i];
    return NULL;
}

const struct band *table_band(const struct table *table, const char *name)
{
    for (size_t i = 0; i < table->band_count; i++)
        if (strcmp(table->bands[i].name, name) == 0)
            return &table->bands[i];
    return NULL;
}
