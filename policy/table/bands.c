#include "policy/table/bands.h"

#include <string.h>

#include "base/alloc.h"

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

    struct strings members = {0};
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

bool decode_bands(struct decoder *decoder, json_t *json)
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
