#include "policy/review/widening.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "policy/address.h"
#include "policy/covers.h"
#include "policy/host.h"
#include "policy/quantity.h"
#include "policy/review/describe.h"
#include "policy/rule.h"

struct comparison {
    struct buffer *out;
    const struct table *old, *new;
    const struct grant *match[TABLE_GRANTS_MAX]; /* the old grant that covers each new one's host */
    uint64_t matched;                            /* the set of those old grants */
};

#define widen(comparison, ...) describe_line((comparison)->out, 2, __VA_ARGS__)

static bool same_text(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

/* For a limit of which 0 is none. */
static void compare_limit(struct comparison *c, const char *name, const struct measure *measure,
                          uint64_t was, uint64_t now)
{
    if (was && (!now || now > was))
        widen(c, "run with %s %s (was %s)", name,
              now ? quantity_format(measure, now).text : "unlimited",
              quantity_format(measure, was).text);
}

static void compare_launch(struct comparison *c)
{
    const struct limits *was = &c->old->limits, *now = &c->new->limits;
    if (now->memory > was->memory)
        widen(c, "use %s of memory (was %s)", quantity_format(&in_bytes, now->memory).text,
              quantity_format(&in_bytes, was->memory).text);
    if (now->time_ms > was->time_ms)
        widen(c, "take %s of time (was %s)", quantity_format(&in_ms, now->time_ms).text,
              quantity_format(&in_ms, was->time_ms).text);
    if (now->output > was->output)
        widen(c, "write %s of output (was %s)", quantity_format(&in_bytes, now->output).text,
              quantity_format(&in_bytes, was->output).text);
    compare_limit(c, "cpu_time", &in_ms, was->cpu_time_ms, now->cpu_time_ms);
    compare_limit(c, "cpu", &in_percent, was->cpu_percent, now->cpu_percent);
    compare_limit(c, "disk_rate", &in_rate, was->disk_rate, now->disk_rate);
    compare_limit(c, "net_rate", &in_rate, was->net_rate, now->net_rate);
    if (c->new->spawn && !c->old->spawn)
        widen(c, "start child processes (spawn)");

    json_t *known = json_object();
    for (const char **name = c->old->params.items; *name; name++)
        json_object_set_new(known, *name, json_null());
    for (const char **name = c->new->params.items; *name; name++)
        if (!json_object_get(known, *name))
            widen(c, "be given the variable %s", *name);
    json_decref(known);
}

/* The operator binds a file grant by its name, so the name is what makes it the same grant. */
static bool compare_file_grant(struct comparison *c, const struct grant *now)
{
    const struct grant *was = table_grant(c->old, now->name);
    if (!was || was->kind != now->kind)
        return false;
    if (now->size > was->size)
        widen(c, "%s: keep %s (was %s)", now->name, quantity_format(&in_bytes, now->size).text,
              quantity_format(&in_bytes, was->size).text);
    if (now->writable && !was->writable)
        widen(c, "%s: write to the disk", now->name);
    return true;
}

static struct endpoint endpoint_of(const struct grant *grant)
{
    struct endpoint endpoint;
    struct error impossible; /* the table's decoder has parsed it */
    endpoint_parse(grant->endpoint, grant->kind == GRANT_TCP, &endpoint, &impossible);
    return endpoint;
}

static const struct grant *find_covering(const struct table *table, const struct grant *grant)
{
    struct endpoint inner = endpoint_of(grant);
    for (size_t i = 0; i < table->grant_count; i++) {
        if (!grant_is_network(&table->grants[i]))
            continue;
        struct endpoint outer = endpoint_of(&table->grants[i]);
        if (outer.scheme == inner.scheme && endpoint_covers(&outer, &inner))
            return &table->grants[i];
    }
    return NULL;
}

static bool address_is_covered(const char *was, const char *now)
{
    struct address_range outer, inner;
    struct error impossible;
    if (!was || !now)
        return was == now;
    return address_range_parse(was, &outer, &impossible) &&
           address_range_parse(now, &inner, &impossible) && address_range_covers(&outer, &inner);
}

static const struct grant_rule *find_cover(const struct grant_rules *rules, const char *rule)
{
    for (size_t i = 0; i < rules->count; i++)
        if (rule_covers(rules->items[i].text, rule))
            return &rules->items[i];
    return NULL;
}

/* False only if no request can match both rules. */
static bool may_overlap(const char *a, const char *b)
{
    bool a_gets = !strncmp(a, "GET", 3) || !strncmp(a, "HEAD", 4);
    bool b_gets = !strncmp(b, "GET", 3) || !strncmp(b, "HEAD", 4);
    if (!(a_gets && b_gets) && strncmp(a, b, strcspn(a, " ") + 1) != 0)
        return false;
    a = strchr(a, '/');
    b = strchr(b, '/');
    for (size_t a_length, b_length;; a += a_length, b += b_length) {
        a += strspn(a, "/");
        b += strspn(b, "/");
        a_length = strcspn(a, "/?");
        b_length = strcspn(b, "/?");
        if (!strncmp(a, "**", 2) || !strncmp(b, "**", 2))
            return true;
        if (!a_length || !b_length)
            return a_length == b_length;
        bool literal = strcspn(a, "*%;") >= a_length && strcspn(b, "*%;") >= b_length;
        if (literal && (a_length != b_length || strncasecmp(a, b, a_length) != 0))
            return false;
    }
}

/* Where both match, a write rule wins. So to drop one can let its requests through as reads. */
static void compare_old_gate(struct comparison *c, const struct grant *now, const char *gate)
{
    if (find_cover(&now->write, gate))
        return;
    for (size_t i = 0; i < now->read.count; i++)
        if (may_overlap(gate, now->read.items[i].text))
            widen(c, "%s: send %s without approval, as the read %s", now->name, gate,
                  now->read.items[i].text);
}

static void compare_reads(struct comparison *c, const struct grant *was, const struct grant *now)
{
    for (size_t i = 0; i < now->read.count; i++)
        if (!find_cover(&was->read, now->read.items[i].text))
            widen(c, "%s: read %s", now->name, now->read.items[i].text);
    for (size_t i = 0; i < was->write.count; i++)
        compare_old_gate(c, now, was->write.items[i].text);
    if (same_text(was->graphql, now->graphql))
        return;
    if (now->graphql)
        widen(c, "%s: use GraphQL at %s", now->name, now->graphql);
    for (int post = 0; was->graphql && post < 2; post++) {
        char *gate = xasprintf("%s %s", post ? "POST" : "GET", was->graphql);
        compare_old_gate(c, now, gate);
        free(gate);
    }
}

static bool has_dry_run(const struct grant_rules *rules, const struct grant_rule *rule)
{
    for (size_t i = 0; i < rules->count; i++)
        if (same_text(rules->items[i].dry_run, rule->dry_run) &&
            rule_covers(rules->items[i].text, rule->text))
            return true;
    return false;
}

static void compare_writes(struct comparison *c, const struct grant *was, const struct grant *now)
{
    for (size_t i = 0; i < now->write.count; i++) {
        const struct grant_rule *rule = &now->write.items[i];
        if (!find_cover(&was->write, rule->text) && !find_cover(&was->read, rule->text))
            widen(c, "%s: write, with approval, %s", now->name, rule->text);
        else if (rule->dry_run && !has_dry_run(&was->write, rule))
            widen(c, "%s: send %s as a dry run, with %s", now->name, rule->text, rule->dry_run);
    }
    for (const char **path = now->websocket.items; path && *path; path++) {
        const char **old = was->websocket.items;
        while (*old && !rule_covers(*old, *path))
            old++;
        if (!*old)
            widen(c, "%s: open a WebSocket at %s", now->name, *path);
    }
}

static void compare_credentials(struct comparison *c, const struct grant *was,
                                const struct grant *now)
{
    const struct credential *a = &was->credential, *b = &now->credential;
    bool covered = a->kind == b->kind && same_text(a->header, b->header) &&
                   same_text(a->format, b->format) && same_text(a->user, b->user) &&
                   same_text(a->service, b->service) && same_text(a->region, b->region) &&
                   same_text(a->audience, b->audience) && b->lifetime_ms <= a->lifetime_ms &&
                   same_text(was->name, now->name); /* the name picks the secret */
    char *text = describe_credential(now);
    if (text && !covered)
        widen(c, "%s: %s", now->name, text);
    free(text);
}

static bool is_looser(uint64_t was, uint64_t now)
{
    return was && (!now || now > was);
}

static void compare_bounds(struct comparison *c, const struct grant *was, const struct grant *now)
{
    /* Two grants that stand for one would each have its budget. */
    bool shared = c->matched & grant_bit(c->old, was);
    if (is_looser(was->expires_ms, now->expires_ms))
        widen(c, "%s: go on after %s, when it used to expire", now->name,
              quantity_format(&in_ms, was->expires_ms).text);
    if (is_looser(was->most_requests, shared ? 0 : now->most_requests))
        widen(c, "%s: pass the old budget of %" PRIu64 " requests", now->name, was->most_requests);
    if (is_looser(was->most_bytes, shared ? 0 : now->most_bytes))
        widen(c, "%s: pass the old budget of %s", now->name,
              quantity_format(&in_bytes, was->most_bytes).text);
}

static void repeat_new_warnings(struct comparison *c, const struct grant *was,
                                const struct grant *now)
{
    json_t *old = grant_warnings(was), *new = grant_warnings(now);
    for (size_t i = 0; i < json_array_size(new); i++) {
        bool known = false;
        for (size_t j = 0; j < json_array_size(old); j++)
            known = known || json_equal(json_array_get(old, j), json_array_get(new, i));
        if (!known)
            describe_line(c->out, 6, "BROAD: %s", json_string_value(json_array_get(new, i)));
    }
    json_decref(old);
    json_decref(new);
}

static bool compare_network_grant(struct comparison *c, const struct grant *now)
{
    const struct grant *was = find_covering(c->old, now);
    if (!was)
        return false;
    size_t before = c->out->size;
    if (!address_is_covered(was->address, now->address))
        widen(c, "%s: dial %s (was %s)", now->name, now->address ?: "any public address",
              was->address ?: "any public address");
    if (!same_text(was->ca, now->ca))
        widen(c, "%s: trust other CAs", now->name);
    compare_reads(c, was, now);
    compare_writes(c, was, now);
    compare_credentials(c, was, now);
    compare_bounds(c, was, now);
    if (c->out->size > before)
        repeat_new_warnings(c, was, now);
    c->match[now - c->new->grants] = was;
    c->matched |= grant_bit(c->old, was);
    return true;
}

/*
 * A grant that the new band opens further than the old one, or NULL. A NULL band opens everything.
 * Grants with no match have been reported whole.
 */
static const struct grant *opened_further(const struct comparison *c, const struct band *was,
                                          const struct band *now)
{
    for (size_t i = 0; was && i < c->new->grant_count; i++) {
        const struct grant *grant = &c->new->grants[i];
        uint64_t bit = c->match[i] ? grant_bit(c->old, c->match[i]) : 0;
        bool reads = !now || (now->read >> i & 1);
        bool writes = (!now || (now->write >> i & 1)) && (grant->write.count || grant->graphql);
        if (bit && ((reads && !(was->read & bit)) || (writes && !(was->write & bit))))
            return grant;
    }
    return NULL;
}

/* The host asks for a band by name. One with a new name must lie within some old band. */
static void compare_band(struct comparison *c, const struct band *now)
{
    const struct band *namesake = table_band(c->old, now->name);
    const struct grant *grant = opened_further(c, namesake ?: c->old->start_band, now);
    for (size_t i = 0; !namesake && grant && i < c->old->band_count; i++)
        grant = opened_further(c, &c->old->bands[i], now);
    if (grant)
        widen(c, "%s: use more of it in the band %s", grant->name, now->name);
}

/* `trigger` is a new grant that stands for the old narrowing's, or NULL for denials. */
static void compare_narrowing(struct comparison *c, const struct narrowing *was,
                              const struct grant *trigger)
{
    const struct grant *grant = opened_further(c, was->to, NULL);
    for (size_t i = 0; grant && i < c->new->narrowing_count; i++) {
        const struct narrowing *now = &c->new->narrowings[i];
        if (now->after_use == trigger && now->after_denials <= was->after_denials)
            grant = opened_further(c, was->to, now->to);
    }
    if (grant && trigger)
        widen(c, "%s: keep more of it after using %s", grant->name, trigger->name);
    else if (grant)
        widen(c, "%s: keep more of it after %" PRIu64 " denials", grant->name, was->after_denials);
}

static void compare_bands(struct comparison *c)
{
    const struct grant *grant = opened_further(c, c->old->start_band, c->new->start_band);
    if (grant)
        widen(c, "%s: use more of it from the start", grant->name);
    for (size_t i = 0; i < c->new->band_count; i++)
        compare_band(c, &c->new->bands[i]);
    for (size_t i = 0; i < c->old->narrowing_count; i++) {
        const struct narrowing *was = &c->old->narrowings[i];
        if (!was->after_use)
            compare_narrowing(c, was, NULL);
        for (size_t j = 0; was->after_use && j < c->new->grant_count; j++)
            if (c->match[j] == was->after_use)
                compare_narrowing(c, was, &c->new->grants[j]);
    }
}

void describe_widenings(struct buffer *out, const struct table *old, const struct table *new)
{
    struct comparison comparison = {.out = out, .old = old, .new = new};
    compare_launch(&comparison);
    for (size_t i = 0; i < new->grant_count; i++) {
        const struct grant *grant = &new->grants[i];
        if (!(grant_is_network(grant) ? compare_network_grant : compare_file_grant)(&comparison,
                                                                                    grant))
            describe_grant(out, new, grant);
    }
    compare_bands(&comparison);
}
