#include "policy/review/bands.h"

#include <inttypes.h>

/* In these, a NULL band opens everything. */

static bool opens_reads(const struct table *table, const struct band *band,
                        const struct grant *grant)
{
    return !band || band->read & grant_bit(table, grant);
}

static bool opens_writes(const struct table *table, const struct band *band,
                         const struct grant *grant)
{
    return !band || band->write & grant_bit(table, grant);
}

static bool has_writes(const struct grant *grant)
{
    return grant->write.count || grant->graphql;
}

/* A grant that the new band opens further than the old one did, or NULL. */
static const struct grant *opened_further(const struct comparison *c, const struct band *was,
                                          const struct band *now)
{
    for (size_t i = 0; i < c->new->grant_count; i++) {
        const struct grant *grant = &c->new->grants[i];
        const struct grant *old = c->match[i];
        if (!old)
            continue;

        if (opens_reads(c->new, now, grant) && !opens_reads(c->old, was, old))
            return grant;
        if (has_writes(grant) && opens_writes(c->new, now, grant) &&
            !opens_writes(c->old, was, old))
            return grant;
    }
    return NULL;
}

/* The host asks for a band by name. One with a new name must lie within some old band. */
static void compare_band(struct comparison *c, const struct band *now)
{
    const struct band *namesake = table_band(c->old, now->name);
    const struct grant *grant = NULL;

    if (namesake) {
        grant = opened_further(c, namesake, now);
    } else {
        for (size_t i = 0; i < c->old->band_count; i++) {
            grant = opened_further(c, &c->old->bands[i], now);
            if (!grant)
                break;
        }
    }

    if (grant)
        widen(c, "%s: use more of it in the band %s", grant->name, now->name);
}

/*
 * A grant of which the task keeps more than the old narrowing left it, or NULL. `trigger` is a new
 * grant that stands for the one whose use brought the narrowing, or NULL for denials.
 */
static const struct grant *kept_further(const struct comparison *c, const struct narrowing *was,
                                        const struct grant *trigger)
{
    const struct grant *grant = opened_further(c, was->to, NULL);

    for (size_t i = 0; grant && i < c->new->narrowing_count; i++) {
        const struct narrowing *now = &c->new->narrowings[i];
        bool comes_no_later = now->after_use == trigger && now->after_denials <= was->after_denials;

        if (comes_no_later)
            grant = opened_further(c, was->to, now->to);
    }
    return grant;
}

static void compare_narrowing(struct comparison *c, const struct narrowing *was)
{
    if (!was->after_use) {
        const struct grant *grant = kept_further(c, was, NULL);
        if (grant)
            widen(c, "%s: keep more of it after %" PRIu64 " denials", grant->name,
                  was->after_denials);
        return;
    }

    for (size_t i = 0; i < c->new->grant_count; i++) {
        const struct grant *trigger = &c->new->grants[i];
        if (c->match[i] != was->after_use)
            continue;

        const struct grant *grant = kept_further(c, was, trigger);
        if (grant)
            widen(c, "%s: keep more of it after using %s", grant->name, trigger->name);
    }
}

void compare_bands(struct comparison *c)
{
    const struct grant *grant = opened_further(c, c->old->start_band, c->new->start_band);
    if (grant)
        widen(c, "%s: use more of it from the start", grant->name);

    for (size_t i = 0; i < c->new->band_count; i++)
        compare_band(c, &c->new->bands[i]);
    for (size_t i = 0; i < c->old->narrowing_count; i++)
        compare_narrowing(c, &c->old->narrowings[i]);
}
