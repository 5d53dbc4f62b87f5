#include "policy/table/limits.h"

#include <string.h>

#define LIMITS_MAX 15

/* It is not written into the table, so that a spec without the key keeps its digest. */
#define SCRATCH_DEFAULT GIB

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
        {"cpu_time", OPTIONAL, .number = &limits->cpu_time_ms, 1, YEAR_MS, &in_ms},
        {"cpu", OPTIONAL, .number = &limits->cpu_percent, 1, 100, &in_percent},
        {"disk_rate", OPTIONAL, .number = &limits->disk_rate, KIB, 1024 * GIB, &in_rate},
        {"net_rate", OPTIONAL, .number = &limits->net_rate, KIB, 1024 * GIB, &in_rate},
    }};
}

bool decode_limits(struct decoder *decoder, json_t *json)
{
    struct limit_fields fields = fields_of(&decoder->table->limits);

    decoder->table->limits.scratch = SCRATCH_DEFAULT;
    return decode_record(decoder, json, fields.each);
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

bool limits_lower(struct limits *limits, const char *assignment, struct error *error)
{
    struct limit_fields fields = fields_of(limits);

    if (!lower_named(fields.each, assignment, error))
        return fail(error, "--limit %s: %s", assignment, error->text);
    return true;
}
