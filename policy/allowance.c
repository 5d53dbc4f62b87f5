#include "policy/allowance.h"

#include "base/json.h"

const char *refusal_text(enum refusal refusal)
{
    static const char *const texts[] = {
        [REFUSAL_REVOKED] = "the grant has been revoked",
        [REFUSAL_EXPIRED] = "the grant has expired",
        [REFUSAL_NARROWED] = "the task's band has narrowed, and leaves this out",
        [REFUSAL_BAND] = "the task's present band leaves this out",
        [REFUSAL_REQUEST_BUDGET] = "the grant's budget of requests is used up",
        [REFUSAL_BYTE_BUDGET] = "the grant's budget of bytes is used up",
    };
    return texts[refusal];
}

static size_t index_of(const struct allowance *allowance, const struct grant *grant)
{
    return (size_t)(grant - allowance->table->grants);
}

static bool sets_allow(uint64_t readable, uint64_t writable, uint64_t bit, enum access access)
{
    if ((access & ACCESS_READ) && !(readable & bit))
        return false;
    return !(access & ACCESS_WRITE) || (writable & bit);
}

enum refusal allowance_check(const struct allowance *allowance, const struct grant *grant,
                             enum access access)
{
    uint64_t bit = grant_bit(allowance->table, grant);
    const struct band *band = allowance->band;

    if (allowance->revoked & bit)
        return REFUSAL_REVOKED;
    if (allowance->expired & bit)
        return REFUSAL_EXPIRED;
    if (!sets_allow(allowance->may_read, allowance->may_write, bit, access))
        return REFUSAL_NARROWED;
    if (band && !sets_allow(band->read, band->write, bit, access))
        return REFUSAL_BAND;
    return REFUSAL_NONE;
}

enum refusal allowance_check_new(const struct allowance *allowance, const struct grant *grant,
                                 enum access access)
{
    size_t i = index_of(allowance, grant);
    if (grant->most_requests && allowance->requests[i] >= grant->most_requests)
        return REFUSAL_REQUEST_BUDGET;
    if (grant->most_bytes && allowance->bytes[i] >= grant->most_bytes)
        return REFUSAL_BYTE_BUDGET;
    return allowance_check(allowance, grant, access);
}

void allowance_count_request(struct allowance *allowance, const struct grant *grant)
{
    allowance->requests[index_of(allowance, grant)]++;
}

enum refusal allowance_take_bytes(struct allowance *allowance, const struct grant *grant,
                                  uint64_t size)
{
    uint64_t *used = &allowance->bytes[index_of(allowance, grant)];
    /* Guard: byte-budget */
    *used += size;
    if (!grant->most_bytes || *used <= grant->most_bytes)
        return REFUSAL_NONE;

    *used = grant->most_bytes;
    return REFUSAL_BYTE_BUDGET;
}

static bool is_subset(uint64_t inner, uint64_t outer)
{
    return !(inner & ~outer);
}

static bool band_is_within(const struct band *band, uint64_t readable, uint64_t writable)
{
    return is_subset(band->read, readable) && is_subset(band->write, writable);
}

static bool is_due(const struct allowance *allowance, const struct narrowing *narrowing)
{
    if (narrowing->after_use)
        return allowance->requests[index_of(allowance, narrowing->after_use)] > 0;
    return allowance->denials >= narrowing->after_denials;
}

const struct narrowing *allowance_narrow(struct allowance *allowance)
{
    const struct table *table = allowance->table;
    for (size_t i = 0; i < table->narrowing_count; i++) {
        const struct narrowing *narrowing = &table->narrowings[i];
        const struct band *to = narrowing->to;
        bool applied =
            is_subset(allowance->may_read, to->read) && is_subset(allowance->may_write, to->write);
        if (applied || !is_due(allowance, narrowing))
            continue;

        allowance->may_read &= to->read;
        allowance->may_write &= to->write;

        /* If the new band has something that the old lacked, the task keeps what both have. */
        if (band_is_within(to, allowance->band->read, allowance->band->write))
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
    if (!band_is_within(band, allowance->may_read, allowance->may_write))
        return "the task has narrowed itself for good, and that band is wider";

    allowance->band = band;
    return NULL;
}

static json_t *save_grant(const struct allowance *allowance, size_t i)
{
    uint64_t bit = 1ULL << i;
    json_t *saved = json_object();
    json_object_set_new(saved, "requests", json_integer((json_int_t)allowance->requests[i]));
    json_object_set_new(saved, "bytes", json_integer((json_int_t)allowance->bytes[i]));
    json_object_set_new(saved, "revoked", json_boolean(allowance->revoked & bit));
    json_object_set_new(saved, "may_read", json_boolean(allowance->may_read & bit));
    json_object_set_new(saved, "may_write", json_boolean(allowance->may_write & bit));
    if (allowance->table->grants[i].expires_ms)
        json_set_integer(saved, "expires_ms", allowance->table->grants[i].expires_ms);
    return saved;
}

json_t *allowance_save(const struct allowance *allowance)
{
    const struct table *table = allowance->table;
    json_t *grants = json_object();
    for (size_t i = 0; i < table->grant_count; i++)
        if (grant_is_network(&table->grants[i]))
            json_object_set_new(grants, table->grants[i].name, save_grant(allowance, i));

    const char *band = allowance->band ? allowance->band->name : NULL;
    return json_pack("{ss* sI so}", "band", band, "denials", (json_int_t)allowance->denials,
                     "grants", grants);
}

static bool restore_grant(struct allowance *allowance, size_t i, json_t *saved)
{
    json_int_t requests, bytes;
    int revoked, may_read, may_write;
    if (json_unpack(saved, "{sI sI sb sb sb}", "requests", &requests, "bytes", &bytes, "revoked",
                    &revoked, "may_read", &may_read, "may_write", &may_write) != 0)
        return false;

    uint64_t bit = 1ULL << i;
    allowance->requests[i] = (uint64_t)requests;
    allowance->bytes[i] = (uint64_t)bytes;
    if (revoked)
        allowance->revoked |= bit;
    if (!may_read)
        allowance->may_read &= ~bit;
    if (!may_write)
        allowance->may_write &= ~bit;
    return true;
}

bool allowance_init(struct allowance *allowance, const struct table *table, const json_t *state)
{
    *allowance = (struct allowance){
        .table = table,
        .band = table->start_band,
        .may_read = UINT64_MAX,
        .may_write = UINT64_MAX,
    };
    if (!state)
        return true;

    const char *band = NULL;
    json_int_t denials;
    json_t *grants;
    if (json_unpack((json_t *)state, "{s?s sI so}", "band", &band, "denials", &denials, "grants",
                    &grants) != 0)
        return false;
    if (band && allowance_set_band(allowance, band))
        return false;
    allowance->denials = (uint64_t)denials;

    for (size_t i = 0; i < table->grant_count; i++) {
        if (!grant_is_network(&table->grants[i]))
            continue;
        if (!restore_grant(allowance, i, json_object_get(grants, table->grants[i].name)))
            return false;
    }
    return true;
}
