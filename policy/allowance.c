#include "policy/allowance.h"

#define BYTES_SPENT "the grant's budget of bytes is used up"

const char *allowance_check(const struct allowance *allowance, const struct grant *grant,
                            bool write)
{
    uint64_t bit = grant_bit(allowance->table, grant);
    const struct band *band = allowance->band;
    if (allowance->revoked & bit)
        return "the grant has been revoked";
    if (allowance->expired & bit)
        return "the grant has expired";
    if (!((write ? allowance->may_write : allowance->may_read) & bit))
        return "the task's band has narrowed, and leaves this out";
    bool in_band = !band || (write ? band->write : band->read) & bit;
    return in_band ? NULL : "the task's present band leaves this out";
}

const char *allowance_check_new(const struct allowance *allowance, const struct grant *grant,
                                bool write)
{
    ptrdiff_t i = grant - allowance->table->grants;
    if (grant->most_requests && allowance->requests[i] >= grant->most_requests)
        return "the grant's budget of requests is used up";
    if (grant->most_bytes && allowance->bytes[i] >= grant->most_bytes)
        return BYTES_SPENT;
    return allowance_check(allowance, grant, write);
}

void allowance_count_request(struct allowance *allowance, const struct grant *grant)
{
    allowance->requests[grant - allowance->table->grants]++;
}

const char *allowance_take_bytes(struct allowance *allowance, const struct grant *grant,
                                 uint64_t size)
{
    uint64_t *used = &allowance->bytes[grant - allowance->table->grants];
    *used += size;
    if (!grant->most_bytes || *used <= grant->most_bytes)
        return NULL;
    *used = grant->most_bytes;
    return BYTES_SPENT;
}

static bool within(const struct band *band, uint64_t read, uint64_t write)
{
    return !(band->read & ~read) && !(band->write & ~write);
}

const struct narrowing *allowance_narrow(struct allowance *allowance)
{
    const struct table *table = allowance->table;
    for (size_t i = 0; i < table->narrowing_count; i++) {
        const struct narrowing *narrowing = &table->narrowings[i];
        const struct band *to = narrowing->to;
        bool due = narrowing->after_use
                       ? allowance->requests[narrowing->after_use - table->grants] > 0
                       : allowance->denials >= narrowing->after_denials;
        if (!due || !((allowance->may_read & ~to->read) | (allowance->may_write & ~to->write)))
            continue;
        allowance->may_read &= to->read;
        allowance->may_write &= to->write;
        /* If the new band has something that the old lacked, the task keeps what both have. */
        if (within(to, allowance->band->read, allowance->band->write))
            allowance->band = to;
        return narrowing;
    }
    return NULL;
}

const char *allowance_set_band(struct allowance *allowance, const char *name)
{
    const struct band *band = table_band(allowance->table, name);
    if (!band)
        return "the spec has no band of that name";
    if (!within(band, allowance->may_read, allowance->may_write))
        return "the task has narrowed itself for good, and that band is wider";
    allowance->band = band;
    return NULL;
}

json_t *allowance_save(const struct allowance *allowance)
{
    const struct table *table = allowance->table;
    json_t *grants = json_object();
    for (size_t i = 0; i < table->grant_count; i++)
        if (grant_is_network(&table->grants[i]))
            json_object_set_new(grants, table->grants[i].name,
                                json_pack("{sI sI sb sb sb}", "requests",
                                          (json_int_t)allowance->requests[i], "bytes",
                                          (json_int_t)allowance->bytes[i], "revoked",
                                          (int)(allowance->revoked >> i & 1), "may_read",
                                          (int)(allowance->may_read >> i & 1), "may_write",
                                          (int)(allowance->may_write >> i & 1)));
    return json_pack("{ss* sI so}", "band", allowance->band ? allowance->band->name : NULL,
                     "denials", (json_int_t)allowance->denials, "grants", grants);
}

bool allowance_init(struct allowance *allowance, const struct table *table, const json_t *state)
{
    *allowance = (struct allowance){table, table->start_band, .may_read = UINT64_MAX,
                                    .may_write = UINT64_MAX};
    if (!state)
        return true;
    const char *band = NULL;
    json_int_t denials, requests, bytes;
    json_t *grants;
    if (json_unpack((json_t *)state, "{s?s sI so}", "band", &band, "denials", &denials, "grants",
                    &grants) != 0 ||
        (band && allowance_set_band(allowance, band)))
        return false;
    allowance->denials = (uint64_t)denials;
    for (size_t i = 0; i < table->grant_count; i++) {
        int revoked, may_read, may_write;
        if (!grant_is_network(&table->grants[i]))
            continue;
        if (json_unpack(json_object_get(grants, table->grants[i].name), "{sI sI sb sb sb}",
                        "requests", &requests, "bytes", &bytes, "revoked", &revoked, "may_read",
                        &may_read, "may_write", &may_write) != 0)
            return false;
        allowance->requests[i] = (uint64_t)requests;
        allowance->bytes[i] = (uint64_t)bytes;
        allowance->revoked |= (uint64_t)revoked << i;
        allowance->may_read &= ~((uint64_t)!may_read << i);
        allowance->may_write &= ~((uint64_t)!may_write << i);
    }
    return true;
}
