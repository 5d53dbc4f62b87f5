#include "policy/table.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "policy/decode.h"
#include "policy/quantity.h"

#define BANDS_MAX         64
#define NARROWINGS_MAX    64
#define VARIABLE_NAME_MAX 255

#define FIELD(name) offsetof(struct limits, name)

static const struct limit {
    const char *name;
    size_t offset;
    quantity_parser *parse;
    struct range range;
    bool optional; /* the table leaves it out if the spec does */
} all_limits[] = {
    {"memory", FIELD(memory), size_parse, {16 * MIB, 256 * GIB, RANGE_SIZE}, false},
    {"time", FIELD(time_ms), duration_parse, {1, 365 * DAY_MS, RANGE_DURATION}, false},
    {"output", FIELD(output), size_parse, {0, QUANTITY_MAX, RANGE_SIZE}, false},
    {"cpu_time", FIELD(cpu_time_ms), duration_parse, {1, 365 * DAY_MS, RANGE_DURATION}, true},
    {"cpu", FIELD(cpu_percent), share_parse, {1, 100, RANGE_SHARE}, true},
    {"disk_rate", FIELD(disk_rate), rate_parse, {KIB, 1024 * GIB, RANGE_RATE}, true},
    {"net_rate", FIELD(net_rate), rate_parse, {KIB, 1024 * GIB, RANGE_RATE}, true},
};

static uint64_t *limit_in(struct limits *limits, const struct limit *limit)
{
    return (uint64_t *)((char *)limits + limit->offset);
}

static bool decode_limits(struct decoder *decoder, const json_t *json)
{
    size_t known = 0;
    for (const struct limit *limit = all_limits; limit < all_limits + ARRAY_COUNT(all_limits);
         limit++) {
        const json_t *value = json_object_get(json, limit->name);
        known += value != NULL;
        if (!value && !limit->optional)
            return reject(decoder, json, "the limits lack %s", limit->name);
        if (!decode_number(decoder, value, &limit->range, limit_in(&decoder->table->limits, limit)))
            return fail(decoder->error, "%s: %s", limit->name, decoder->error->text);
    }
    return known == json_object_size(json) ||
           reject(decoder, json, "the limits are not those that this cordon enforces");
}

bool limits_lower(struct limits *limits, const char *assignment, struct error *error)
{
    size_t length = strcspn(assignment, "=");
    for (const struct limit *limit = all_limits; limit < all_limits + ARRAY_COUNT(all_limits);
         limit++) {
        if (!assignment[length] || strlen(limit->name) != length ||
            memcmp(limit->name, assignment, length) != 0)
            continue;
        uint64_t value, *present = limit_in(limits, limit);
        if (!limit->parse(assignment + length + 1, &value, error) ||
            !range_holds(&limit->range, value, error))
            return fail(error, "--limit %s: %s", assignment, error->text);
        if (value > *present && (*present || !limit->optional))
            return fail(error, "--limit %s: it can only lower a limit, and the spec's is %s",
                        assignment, range_format(&limit->range, *present).text);
        *present = value;
        return true;
    }
    return fail(error,
                "--limit %s: the limits that cordon enforces are memory, time, output, "
                "cpu_time, cpu, disk_rate and net_rate",
                assignment);
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Returns an object's keys in order, followed by NULL, in an array that the caller frees. */
static const char **sorted_keys(json_t *object)
{
    const char **keys = xcalloc(json_object_size(object) + 1, sizeof *keys);
    size_t count = 0;
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        keys[count++] = json_object_iter_key(at);
    qsort(keys, count, sizeof *keys, compare_texts);
    return keys;
}

typedef bool member_decoder(struct decoder *decoder, const char *name, json_t *value);

static bool decode_members(struct decoder *decoder, json_t *object, member_decoder *decode)
{
    if (!json_is_object(object))
        return reject(decoder, object, "an object was expected");
    const char **keys = sorted_keys(object);
    bool valid = true;
    for (const char **key = keys; valid && *key; key++)
        valid = decode(decoder, *key, json_object_get(object, *key));
    free(keys);
    return valid;
}

static bool check_variable(struct decoder *decoder, const char *name, const json_t *value)
{
    return is_word(name, "_.-", VARIABLE_NAME_MAX) ||
           reject(decoder, value,
                  "\"%.80s\" cannot name a variable: use up to %d letters, digits and _ . -", name,
                  VARIABLE_NAME_MAX);
}

static bool check_name(struct decoder *decoder, const char *name, const json_t *value)
{
    return (is_word(name, "_-", TABLE_NAME_MAX) && *name != '-') ||
           reject(decoder, value,
                  "\"%.80s\" cannot name a grant or band: use up to %d ASCII letters, digits, _ "
                  "and -",
                  name, TABLE_NAME_MAX);
}

static bool add_variable(struct decoder *decoder, const char *name, json_t *value)
{
    struct strings *env = &decoder->table->env;
    const char *text = NULL;
    if (!check_variable(decoder, name, value) || !decode_text(decoder, value, &text))
        return false;
    env->items[env->count++] = xasprintf("%s=%s", name, text);
    return true;
}

static bool decode_params(struct decoder *decoder, const json_t *json)
{
    struct strings *params = &decoder->table->params;
    bool valid = decode_texts(decoder, json, params);
    for (size_t i = 0; valid && i < params->count; i++)
        valid = check_variable(decoder, params->items[i], json_array_get(json, i));
    return valid;
}

static bool add_grant(struct decoder *decoder, const char *name, json_t *value)
{
    struct table *table = decoder->table;
    if (table->grant_count == TABLE_GRANTS_MAX)
        return reject(decoder, value, "a task may have at most %d grants", TABLE_GRANTS_MAX);
    struct grant *grant = &table->grants[table->grant_count++];
    grant->name = name;
    return check_name(decoder, name, value) &&
           (decode_grant(decoder, value, grant) ||
            fail(decoder->error, "grant %s: %s", name, decoder->error->text));
}

static const struct grant *find_network_grant(struct decoder *decoder, const char *name,
                                              const json_t *value)
{
    const struct grant *grant = table_grant(decoder->table, name);
    if (grant && grant_is_network(grant))
        return grant;
    (void)reject(decoder, value, "there is no url or tcp grant named \"%.80s\"", name);
    return NULL;
}

static bool add_band_member(struct decoder *decoder, struct band *band, const json_t *value)
{
    const char *text = NULL;
    if (!decode_text(decoder, value, &text))
        return false;
    const char *part = strchrnul(text, '.');
    char *name = xstrndup(text, (size_t)(part - text));
    const struct grant *grant = find_network_grant(decoder, name, value);
    free(name);
    if (!grant)
        return false;
    bool reads = strcmp(part, ".read") == 0, writes = strcmp(part, ".write") == 0;
    if (*part && grant->kind == GRANT_TCP)
        return reject(decoder, value, "%s is opaque TCP, and has no parts: list it whole",
                      grant->name);
    if (*part && !reads && !writes)
        return reject(decoder, value, "a band lists GRANT, GRANT.read or GRANT.write");
    band->read |= writes ? 0 : grant_bit(decoder->table, grant);
    band->write |= reads ? 0 : grant_bit(decoder->table, grant);
    return true;
}

static bool add_band(struct decoder *decoder, const char *name, json_t *value)
{
    struct table *table = decoder->table;
    if (table->band_count == BANDS_MAX || !json_is_array(value))
        return reject(decoder, value, "a task may have at most %d bands, each a list", BANDS_MAX);
    struct band *band = &table->bands[table->band_count++];
    band->name = name;
    bool valid = check_name(decoder, name, value);
    for (size_t i = 0; valid && i < json_array_size(value); i++)
        valid = add_band_member(decoder, band, json_array_get(value, i));
    return valid;
}

static bool decode_band_name(struct decoder *decoder, const json_t *value, const struct band **band)
{
    const char *name = NULL;
    if (!decode_text(decoder, value, &name))
        return false;
    return !name || (*band = table_band(decoder->table, name)) ||
           reject(decoder, value, "`bands` has no band named \"%.80s\"", name);
}

static bool decode_narrowing(struct decoder *decoder, json_t *json, struct narrowing *narrowing)
{
    static const struct range denials_range = {1, QUANTITY_MAX, RANGE_COUNT};
    json_t *denials = NULL, *to;
    const char *used = NULL;
    if (!decode_fields(decoder, json, "{s?o s?s so}", "after_denials", &denials, "after_use", &used,
                       "to", &to))
        return false;
    if (!denials == !used)
        return reject(decoder, json, "a narrowing has either after_denials or after_use");
    return decode_number(decoder, denials, &denials_range, &narrowing->after_denials) &&
           (!used || (narrowing->after_use = find_network_grant(decoder, used, json))) &&
           decode_band_name(decoder, to, &narrowing->to);
}

static bool decode_bands(struct decoder *decoder, json_t *bands, json_t *start, json_t *narrow)
{
    struct table *table = decoder->table;
    table->bands = xcalloc(MIN(json_object_size(bands), BANDS_MAX), sizeof *table->bands);
    if (!decode_members(decoder, bands, add_band) ||
        !decode_band_name(decoder, start, &table->start_band))
        return false;
    if (table->band_count && !start)
        return reject(decoder, bands, "with `bands`, name the first one: start_band: %s",
                      table->bands[0].name);
    if (!json_is_array(narrow) || json_array_size(narrow) > NARROWINGS_MAX)
        return reject(decoder, narrow, "`narrow` is a list of at most %d", NARROWINGS_MAX);
    table->narrowing_count = json_array_size(narrow);
    table->narrowings = xcalloc(table->narrowing_count, sizeof *table->narrowings);
    for (size_t i = 0; i < table->narrowing_count; i++)
        if (!decode_narrowing(decoder, json_array_get(narrow, i), &table->narrowings[i]))
            return false;
    return true;
}

static bool decode_table(struct decoder *decoder, json_t *json)
{
    struct table *table = decoder->table;
    if (json_integer_value(json_object_get(json, "version")) != TABLE_VERSION)
        return reject(decoder, json, "this cordon reads only version %d", TABLE_VERSION);
    json_t *program, *args, *env, *params, *workdir, *limits, *grants, *bands, *narrow;
    json_t *start = NULL;
    int version, spawn;
    if (!decode_fields(decoder, json, "{si so so so so so sb so so so s?o so}", "version", &version,
                       "program", &program, "args", &args, "env", &env, "params", &params,
                       "workdir", &workdir, "spawn", &spawn, "limits", &limits, "grants", &grants,
                       "bands", &bands, "start_band", &start, "narrow", &narrow))
        return false;
    table->spawn = spawn;
    table->env.items = xcalloc(json_object_size(env) + 1, sizeof *table->env.items);
    table->grants = xcalloc(MIN(json_object_size(grants), TABLE_GRANTS_MAX), sizeof *table->grants);
    return decode_path(decoder, program, &table->program) &&
           decode_texts(decoder, args, &table->args) &&
           decode_members(decoder, env, add_variable) && decode_params(decoder, params) &&
           decode_path(decoder, workdir, &table->workdir) && decode_limits(decoder, limits) &&
           decode_members(decoder, grants, add_grant) &&
           decode_bands(decoder, bands, start, narrow);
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

static int append_piece(const char *piece, size_t size, void *out)
{
    buffer_append(out, piece, size);
    return 0;
}

void table_encode(const struct table *table, struct buffer *out)
{
    if (json_dump_callback(table->json, append_piece, out, JSON_COMPACT | JSON_SORT_KEYS) != 0)
        abort(); /* out of memory */
}

/* One table has one text, so no reader can see in it what another does not. */
static bool check_canonical(struct table *table, const void *bytes, size_t size,
                            struct error *error)
{
    struct buffer canonical = {0};
    table_encode(table, &canonical);
    bool same = canonical.size == size && memcmp(canonical.data, bytes, size) == 0;
    buffer_free(&canonical);
    if (!same)
        table_free(table);
    return same || fail(error, "it is not in canonical form");
}

bool table_decode(const void *bytes, size_t size, struct table *table, struct error *error)
{
    if (!size || size > TABLE_SIZE_MAX)
        return fail(error, "the capability table is empty or too large");
    json_error_t problem;
    json_t *json = json_loadb(bytes, size, JSON_REJECT_DUPLICATES, &problem);
    const json_t *culprit;
    bool valid = (json || fail(error, "%s", problem.text)) &&
                 table_from_json(json, table, &culprit, error) &&
                 check_canonical(table, bytes, size, error);
    json_decref(json);
    return valid || fail(error, "the capability table is not valid: %s", error->text);
}

void table_free(struct table *table)
{
    for (size_t i = 0; i < table->env.count; i++)
        free((char *)table->env.items[i]);
    for (size_t i = 0; i < table->grant_count; i++) {
        free(table->grants[i].read.items);
        free(table->grants[i].write.items);
        free(table->grants[i].websocket.items);
    }
    free(table->args.items);
    free(table->env.items);
    free(table->params.items);
    free(table->grants);
    free(table->bands);
    free(table->narrowings);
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
