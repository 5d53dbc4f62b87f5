#include "policy/review/rules.h"

#include "base/alloc.h"
#include "policy/covers.h"

/* A rule's path ends at its query, or at the space before its conditions. */
#define SEGMENT_ENDS "/? "

static bool is_covered(const struct grant_rules *rules, const char *rule)
{
    for (size_t i = 0; i < rules->count; i++) {
        if (rule_covers(rules->items[i].text, rule))
            return true;
    }
    return false;
}

static bool is_get_or_head(const char *rule)
{
    return strncmp(rule, "GET", strlen("GET")) == 0 || strncmp(rule, "HEAD", strlen("HEAD")) == 0;
}

static bool methods_may_overlap(const char *a, const char *b)
{
    size_t with_space = strcspn(a, " ") + 1;

    return (is_get_or_head(a) && is_get_or_head(b)) || strncmp(a, b, with_space) == 0;
}

/* Whether a segment stands only for itself. With an escape or a parameter, servers differ. */
static bool is_literal(const char *segment, size_t length)
{
    return strcspn(segment, "*%;") >= length;
}

static bool paths_may_overlap(const char *a, const char *b)
{
    for (;;) {
        a += strspn(a, "/");
        b += strspn(b, "/");
        size_t a_length = strcspn(a, SEGMENT_ENDS);
        size_t b_length = strcspn(b, SEGMENT_ENDS);

        if (strncmp(a, "**", 2) == 0 || strncmp(b, "**", 2) == 0)
            return true;
        if (!a_length || !b_length)
            return a_length == b_length;

        bool are_alike = a_length == b_length && strncasecmp(a, b, a_length) == 0;
        if (!are_alike && is_literal(a, a_length) && is_literal(b, b_length))
            return false;

        a += a_length;
        b += b_length;
    }
}

/* False only if no request can match both rules. */
static bool may_overlap(const char *a, const char *b)
{
    return methods_may_overlap(a, b) && paths_may_overlap(strchr(a, '/'), strchr(b, '/'));
}

/* Where both match, a write rule wins. So to drop one can let its requests through as reads. */
static void compare_old_write(struct comparison *c, const struct grant *now, const char *rule)
{
    if (is_covered(&now->write, rule))
        return;

    for (size_t i = 0; i < now->read.count; i++) {
        const char *read = now->read.items[i].text;

        if (may_overlap(rule, read))
            widen(c, "%s: send %s without approval, as the read %s", now->name, rule, read);
    }
}

/* The same for a path whose requests were judged by their bodies, and no longer are. */
static void compare_old_guarded_path(struct comparison *c, const struct grant *now,
                                     const char *path)
{
    CLEANUP(free_text) char *get = xasprintf("GET %s", path);
    CLEANUP(free_text) char *post = xasprintf("POST %s", path);

    compare_old_write(c, now, get);
    compare_old_write(c, now, post);

    for (size_t i = 0; i < now->websocket.count; i++) {
        if (paths_may_overlap(path, now->websocket.items[i]))
            widen(c, "%s: open a WebSocket at %s", now->name, path);
    }
}

static void compare_reads(struct comparison *c, const struct grant *was, const struct grant *now)
{
    for (size_t i = 0; i < now->read.count; i++) {
        const char *rule = now->read.items[i].text;

        if (!is_covered(&was->read, rule))
            widen(c, "%s: read %s", now->name, rule);
    }

    for (size_t i = 0; i < was->write.count; i++)
        compare_old_write(c, now, was->write.items[i].text);
}

static void compare_graphql(struct comparison *c, const struct grant *was, const struct grant *now)
{
    if (same_text(was->graphql, now->graphql))
        return;

    if (now->graphql)
        widen(c, "%s: use GraphQL at %s", now->name, now->graphql);
    if (was->graphql)
        compare_old_guarded_path(c, now, was->graphql);
}

static bool had_dry_run(const struct grant_rules *rules, const struct grant_rule *rule)
{
    for (size_t i = 0; i < rules->count; i++) {
        const struct grant_rule *old = &rules->items[i];

        if (same_text(old->dry_run, rule->dry_run) && rule_covers(old->text, rule->text))
            return true;
    }
    return false;
}

static void compare_writes(struct comparison *c, const struct grant *was, const struct grant *now)
{
    for (size_t i = 0; i < now->write.count; i++) {
        const struct grant_rule *rule = &now->write.items[i];

        if (!is_covered(&was->write, rule->text) && !is_covered(&was->read, rule->text))
            widen(c, "%s: write, with approval, %s", now->name, rule->text);
        else if (rule->dry_run && !had_dry_run(&was->write, rule))
            widen(c, "%s: send %s as a dry run, with %s", now->name, rule->text, rule->dry_run);
    }
}

static bool had_websocket(const struct grant *was, const char *pattern)
{
    for (size_t i = 0; i < was->websocket.count; i++) {
        if (rule_covers(was->websocket.items[i], pattern))
            return true;
    }
    return false;
}

static void compare_websockets(struct comparison *c, const struct grant *was,
                               const struct grant *now)
{
    for (size_t i = 0; i < now->websocket.count; i++) {
        const char *pattern = now->websocket.items[i];

        if (!had_websocket(was, pattern))
            widen(c, "%s: open a WebSocket at %s", now->name, pattern);
    }
}

void compare_rules(struct comparison *c, const struct grant *was, const struct grant *now)
{
    compare_reads(c, was, now);
    compare_graphql(c, was, now);
    compare_writes(c, was, now);
    compare_websockets(c, was, now);
}
