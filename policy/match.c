/*
 * Each rule that takes the request's method becomes a candidate. The first step notes the readings
 * in which its path matches, the second strikes out those whose conditions fail, and the third
 * chooses among what is left.
 */
#include "policy/match.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "policy/aws.h"

struct candidate {
    enum rule_role role;
    const char *rule, *dry_run;
    uint64_t readings; /* bit N: it surely matches in reading N */
    bool possible;     /* some server might take the request for one that it matches */
};

/* In the order of their roles. */
struct candidates {
    struct candidate *items, *end;
    uint64_t readings; /* the sound readings that were tried */
};

_Static_assert(READINGS_SOUND <= 64, "a set of sound readings is a uint64_t");

static void candidates_free(struct candidates *candidates)
{
    free(candidates->items);
}

static void add(struct candidates *candidates, enum rule_role role, const char *rule,
                const char *dry_run)
{
    *candidates->end++ = (struct candidate){.role = role, .rule = rule, .dry_run = dry_run};
}

static void add_rules(struct candidates *candidates, enum rule_role role,
                      const struct grant_rules *rules, const char *method)
{
    for (size_t i = 0; i < rules->count; i++)
        if (rule_takes_method(rules->items[i].text, method))
            add(candidates, role, rules->items[i].text, rules->items[i].dry_run);
}

static void gather(struct candidates *candidates, const struct grant *grant,
                   const struct question *question)
{
    size_t most = 1 + grant->write.count + grant->read.count + grant->websocket.count;
    candidates->items = xcalloc(most, sizeof *candidates->items);
    candidates->end = candidates->items;

    if (grant->graphql)
        add(candidates, ROLE_GRAPHQL, grant->graphql, NULL);

    if (question->websocket) {
        for (size_t i = 0; i < grant->websocket.count; i++)
            add(candidates, ROLE_READ, grant->websocket.items[i], NULL);
        return;
    }
    add_rules(candidates, ROLE_WRITE, &grant->write, question->method);
    add_rules(candidates, ROLE_READ, &grant->read, question->method);
}

static void match_paths(struct candidates *candidates, const char *target)
{
    struct path path, pattern;
    for (unsigned reading = 0; reading <= READING_ALL;
         reading = target_next_reading(target, reading)) {
        uint64_t bit = reading < READINGS_SOUND ? 1ULL << reading : 0;
        candidates->readings |= bit;
        path_read(&path, target, reading);

        for (struct candidate *each = candidates->items; each < candidates->end; each++) {
            path_read_pattern(&pattern, rule_path(each->rule), reading);
            if (!path_matches(&pattern, &path, true))
                continue;
            each->possible = true;
            if (path_matches(&pattern, &path, false))
                each->readings |= bit;
        }
    }
}

static bool any_needs_body(const struct candidates *candidates)
{
    for (const struct candidate *each = candidates->items; each < candidates->end; each++)
        if (each->possible && !conditions_are(only_on_headers, each->rule, NULL))
            return true;
    return false;
}

/* Returns whether it struck out a read only because that does not name the AWS operation. */
static bool apply_conditions(struct candidates *candidates, const struct arguments *arguments,
                             bool signs_for_aws)
{
    bool struck_for_operation = false;
    for (struct candidate *each = candidates->items; each < candidates->end; each++) {
        if (each->readings && !conditions_are(surely_met, each->rule, arguments))
            each->readings = 0;
        if (each->possible && each->role == ROLE_WRITE)
            each->possible = conditions_are(possibly_met, each->rule, arguments);

        bool is_aws_read = signs_for_aws && each->role == ROLE_READ && each->readings;
        if (is_aws_read && aws_unnamed_operation(each->rule, arguments)) {
            each->readings = 0;
            struck_for_operation = true;
        }
    }
    return struck_for_operation;
}

static const struct candidate *first_in_reading(const struct candidates *candidates,
                                                unsigned reading)
{
    for (const struct candidate *each = candidates->items; each < candidates->end; each++)
        if (each->readings & 1ULL << reading)
            return each;
    return NULL;
}

static struct candidate *first_possible(const struct candidates *candidates, enum rule_role role)
{
    for (struct candidate *each = candidates->items; each < candidates->end; each++)
        if (each->role == role && each->possible)
            return each;
    return NULL;
}

static struct match doubtful_write(const char *rule)
{
    return (struct match){MATCH_FOUND, ROLE_WRITE, rule, NULL};
}

/* A read rule matches. It stands only if nothing might make the request a write. */
static struct match confirm_read(const struct candidates *candidates, const char *rule,
                                 const struct arguments *arguments)
{
    const struct candidate *write = first_possible(candidates, ROLE_WRITE);
    if (!write)
        write = first_possible(candidates, ROLE_GRAPHQL);
    if (write)
        return doubtful_write(write->rule);

    if (!conditions_are(safe_from_body, rule, arguments))
        return doubtful_write(rule);
    return (struct match){MATCH_FOUND, ROLE_READ, rule, NULL};
}

static struct match choose(const struct candidates *candidates, const struct arguments *arguments)
{
    const struct candidate *chosen = first_in_reading(candidates, 0);
    if (!chosen)
        return (struct match){.result = MATCH_NONE};

    bool unanimous = true;
    for (unsigned reading = 1; reading < READINGS_SOUND; reading++) {
        if (!(candidates->readings & 1ULL << reading))
            continue;
        const struct candidate *other = first_in_reading(candidates, reading);
        if (!other)
            return (struct match){.result = MATCH_OTHER_READING};
        if (other != chosen)
            unanimous = false;
    }

    if (chosen->role == ROLE_READ)
        return confirm_read(candidates, chosen->rule, arguments);
    if (!unanimous)
        return doubtful_write(chosen->rule);
    return (struct match){MATCH_FOUND, chosen->role, chosen->rule, chosen->dry_run};
}

struct match match_request(const struct grant *grant, const struct question *question,
                           const struct arguments *arguments)
{
    CLEANUP(candidates_free) struct candidates candidates = {0};
    gather(&candidates, grant, question);
    match_paths(&candidates, question->target);

    /* A WebSocket's messages are opaque, and GraphQL servers take mutations in them. */
    if (question->websocket && first_possible(&candidates, ROLE_GRAPHQL))
        return (struct match){.result = MATCH_ROUND_GRAPHQL};

    bool unread_fields =
        question->has_body && !question->body && arguments->type.kind != BODY_KIND_OPAQUE;
    if (unread_fields && any_needs_body(&candidates))
        return (struct match){.result = MATCH_NEEDS_BODY};

    /* With any other method, the GraphQL endpoint is reached only by a rule of its own. */
    bool may_carry_graphql = !strcmp(question->method, "POST") || !strcmp(question->method, "GET");
    struct candidate *graphql = first_possible(&candidates, ROLE_GRAPHQL);
    if (graphql && !may_carry_graphql)
        graphql->readings = 0;

    bool signs_for_aws = grant->credential.kind == CREDENTIAL_SIGV4;
    bool struck = apply_conditions(&candidates, arguments, signs_for_aws);
    struct match match = choose(&candidates, arguments);
    if (match.result == MATCH_NONE && struck)
        match.result = MATCH_UNNAMED_OPERATION;
    return match;
}
