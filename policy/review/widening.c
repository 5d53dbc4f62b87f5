/*
 * Each grant of the new table is matched with the old one that it stands for, and the two are
 * compared key by key. One that stands for none is new, and is described whole.
 */
#include "policy/review/widening.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "policy/covers.h"
#include "policy/host.h"
#include "policy/quantity.h"
#include "policy/review/bands.h"
#include "policy/review/rules.h"

/* For a limit that every task has. It reports, say, "use 1GiB of memory". */
static void compare_limit(struct comparison *c, const char *verb, const char *name,
                          const struct measure *measure, uint64_t was, uint64_t now)
{
    if (now > was)
        widen(c, "%s %s of %s (was %s)", verb, quantity_format(measure, now).text, name,
              quantity_format(measure, was).text);
}

/* For a limit of which 0 is none. */
static void compare_optional_limit(struct comparison *c, const char *name,
                                   const struct measure *measure, uint64_t was, uint64_t now)
{
    if (is_looser(was, now))
        widen(c, "run with %s %s (was %s)", name,
              now ? quantity_format(measure, now).text : "unlimited",
              quantity_format(measure, was).text);
}

static void compare_limits(struct comparison *c, const struct limits *was, const struct limits *now)
{
    compare_limit(c, "use", "memory", &in_bytes, was->memory, now->memory);
    compare_limit(c, "take", "time", &in_ms, was->time_ms, now->time_ms);
    compare_limit(c, "write", "output", &in_bytes, was->output, now->output);
    compare_limit(c, "use", "scratch", &in_bytes, was->scratch, now->scratch);
    if (now->cpus > was->cpus)
        widen(c, "run on %lu vCPUs (was %lu)", now->cpus, was->cpus);

    compare_optional_limit(c, "cpu_time", &in_ms, was->cpu_time_ms, now->cpu_time_ms);
    if (100 * now->cpus >= was->cpu_percent) /* or fewer vCPUs hold it to the old share */
        compare_optional_limit(c, "cpu", &in_percent, was->cpu_percent, now->cpu_percent);
    compare_optional_limit(c, "disk_rate", &in_rate, was->disk_rate, now->disk_rate);
    compare_optional_limit(c, "net_rate", &in_rate, was->net_rate, now->net_rate);
}

static void compare_params(struct comparison *c, const struct words *was, const struct words *now)
{
    json_auto_t *known = json_object();

    for (size_t i = 0; i < was->count; i++)
        json_object_set_new(known, was->items[i], json_null());

    for (size_t i = 0; i < now->count; i++) {
        if (!json_object_get(known, now->items[i]))
            widen(c, "be given the variable %s", now->items[i]);
    }
}

/* The operator binds such a grant by its name, so the name is what makes it the same grant. */
static const struct grant *find_namesake(const struct table *old, const struct grant *now)
{
    const struct grant *was = table_grant(old, now->name);

    return was && was->kind == now->kind ? was : NULL;
}

static void compare_file_grants(struct comparison *c, const struct grant *was,
                                const struct grant *now)
{
    if (now->size > was->size)
        widen(c, "%s: keep %s (was %s)", now->name, quantity_format(&in_bytes, now->size).text,
              quantity_format(&in_bytes, was->size).text);
    if (now->writable && !was->writable)
        widen(c, "%s: write to the disk", now->name);
}

static const struct grant *find_covering(const struct table *old, const struct grant *now)
{
    for (size_t i = 0; i < old->grant_count; i++) {
        const struct grant *was = &old->grants[i];
        if (was->kind != now->kind)
            continue;

        if (was->server.scheme == now->server.scheme && endpoint_covers(&was->server, &now->server))
            return was;
    }
    return NULL;
}

/* NULL stands for the public addresses, which no range covers and which cover no range. */
static bool address_is_covered(const struct address_range *was, const struct address_range *now)
{
    if (!was || !now)
        return was == now;
    return address_range_covers(was, now);
}

static void compare_servers(struct comparison *c, const struct grant *was, const struct grant *now)
{
    if (!address_is_covered(was->range, now->range))
        widen(c, "%s: dial %s (was %s)", now->name, now->address ?: "any public address",
              was->address ?: "any public address");
    if (!same_text(was->ca, now->ca))
        widen(c, "%s: trust other CAs", now->name);
}

static bool credential_is_covered(const struct credential *was, const struct credential *now)
{
    if (was->kind != now->kind || now->lifetime_ms > was->lifetime_ms)
        return false;
    if (!same_text(was->service, now->service) || !same_text(was->region, now->region))
        return false;
    if (!same_text(was->header, now->header) || !same_text(was->format, now->format))
        return false;
    return same_text(was->user, now->user) && same_text(was->audience, now->audience);
}

static void compare_credentials(struct comparison *c, const struct grant *was,
                                const struct grant *now)
{
    /* A grant's name picks its secret, so another name may mean another secret. */
    if (same_text(was->name, now->name) &&
        credential_is_covered(&was->credential, &now->credential))
        return;

    CLEANUP(free_text) char *text = describe_credential(now);
    if (text)
        widen(c, "%s: %s", now->name, text);
}

static void compare_bounds(struct comparison *c, const struct grant *was, const struct grant *now)
{
    if (is_looser(was->expires_ms, now->expires_ms))
        widen(c, "%s: go on after %s, when it used to expire", now->name,
              quantity_format(&in_ms, was->expires_ms).text);

    /* Two grants that stand for one would each have its budget. */
    bool is_second = c->matched & grant_bit(c->old, was);

    if (is_looser(was->most_requests, is_second ? 0 : now->most_requests))
        widen(c, "%s: pass the old budget of %" PRIu64 " requests", now->name, was->most_requests);
    if (is_looser(was->most_bytes, is_second ? 0 : now->most_bytes))
        widen(c, "%s: pass the old budget of %s", now->name,
              quantity_format(&in_bytes, was->most_bytes).text);
}

static bool list_has(const json_t *list, const json_t *value)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (json_equal(json_array_get(list, i), value))
            return true;
    }
    return false;
}

static void show_new_warnings(struct comparison *c, const struct grant *was,
                              const struct grant *now)
{
    json_auto_t *old = grant_warnings(was);
    json_auto_t *new = grant_warnings(now);

    for (size_t i = 0; i < json_array_size(new); i++) {
        const json_t *warning = json_array_get(new, i);

        if (!list_has(old, warning))
            describe_line(c->out, 6, "BROAD: %s", json_string_value(warning));
    }
}

static void compare_network_grants(struct comparison *c, const struct grant *was,
                                   const struct grant *now)
{
    size_t size_before = c->out->size;

    if (now->port != was->port)
        widen(c, "%s: accept connections on its port %u (was %u)", now->name, now->port, was->port);
    compare_servers(c, was, now);
    compare_rules(c, was, now);
    compare_credentials(c, was, now);
    compare_bounds(c, was, now);
    if (c->out->size > size_before)
        show_new_warnings(c, was, now);

    c->match[now - c->new->grants] = was;
    c->matched |= grant_bit(c->old, was);
}

static void compare_grant(struct comparison *c, const struct grant *now)
{
    const struct grant *was =
        now->endpoint ? find_covering(c->old, now) : find_namesake(c->old, now);

    if (!was)
        describe_grant(c->out, c->new, now);
    else if (grant_is_network(now))
        compare_network_grants(c, was, now);
    else
        compare_file_grants(c, was, now);
}

void describe_widenings(struct buffer *out, const struct table *old, const struct table *new)
{
    struct comparison c = {.out = out, .old = old, .new = new};

    compare_limits(&c, &old->limits, &new->limits);
    if (new->spawn && !old->spawn)
        widen(&c, "start child processes (spawn)");
    compare_params(&c, &old->params, &new->params);

    for (size_t i = 0; i < new->grant_count; i++)
        compare_grant(&c, &new->grants[i]);
    compare_bands(&c);
}
