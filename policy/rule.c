#include "policy/rule.h"

#include <string.h>

#define METHOD_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ-"
#define PLAIN_LETTERS  METHOD_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789._~"

static const char *const read_methods[] = {"GET",   "HEAD",     "POST",   "OPTIONS",
                                           "QUERY", "PROPFIND", "REPORT", "SEARCH"};

static bool has_method(const char *rule, const char *method)
{
    size_t size = strlen(method);
    return strncmp(rule, method, size) == 0 && rule[size] == ' ';
}

static const char *check_method(const char *rule, enum rule_kind kind)
{
    size_t size = strspn(rule, METHOD_LETTERS);
    if (!size || rule[size] != ' ' || rule[size + 1] != '/')
        return "a rule is a method in capitals, a space and a path, such as GET /repos/**";
    if (has_method(rule, "CONNECT") || has_method(rule, "TRACE"))
        return "CONNECT and TRACE cannot be granted; for a tunnel, use a `tcp` grant";
    for (size_t i = 0; i < ARRAY_COUNT(read_methods); i++)
        if (has_method(rule, read_methods[i]))
            return NULL;
    return kind == RULE_READ ? "this method changes things, so it belongs under `write`" : NULL;
}

static const char *check_pattern(const char *pattern)
{
    const char *problem = target_check(pattern);
    if (problem)
        return problem;
    const char *end = strchrnul(pattern, '?');
    for (const char *star = strchr(pattern, '*'); star; star = strchr(star, '*')) {
        size_t count = strspn(star, "*");
        bool whole = star < end ? star[-1] == '/' && count <= 2 && strchr("/?", star[count])
                                : star[-1] == '=' && count == 1 && strchr("&", star[count]);
        if (!whole)
            return "* and ** stand for whole path segments, and * for a parameter's whole value";
        star += count;
    }
    if (strcasestr(end, "=%2A&") || strcasestr(end, "%00") ||
        (strlen(end) > 4 && strcasecmp(end + strlen(end) - 4, "=%2A") == 0))
        return "a parameter cannot hold a NUL, or have a literal * for its whole value";
    return strchr(end, ';') ? "a ; in the query must be written %3B" : NULL;
}

bool rule_check(const char *text, enum rule_kind kind, struct error *error)
{
    if (strlen(text) > RULE_SIZE_MAX)
        return fail(error, "a rule may have at most %d bytes", RULE_SIZE_MAX);
    bool with_method = kind == RULE_READ || kind == RULE_WRITE;
    const char *problem = with_method ? check_method(text, kind) : NULL;
    if (!problem)
        problem = check_pattern(with_method ? strchr(text, '/') : text);
    if (!problem && kind == RULE_GRAPHQL && strpbrk(text, "*?"))
        problem = "a GraphQL endpoint is one path, with no wildcard or query";
    return !problem || fail(error, "'%s': %s", text, problem);
}

bool rule_check_dry_run(const char *text, struct error *error)
{
    size_t name = strspn(text, PLAIN_LETTERS);
    size_t value = name && text[name] == '=' ? strspn(text + name + 1, PLAIN_LETTERS) : 0;
    return (value && !text[name + 1 + value] && name + value <= RULE_SIZE_MAX) ||
           fail(error, "'%s' is not one query parameter, such as dryRun=All", text);
}

static bool same_bytes(const struct buffer *a, const struct buffer *b)
{
    return a->size == b->size && memcmp(a->data, b->data, a->size) == 0;
}

static bool parameter_matches(const struct parameter *wanted, const char *query,
                              const char *separators, bool surely)
{
    bool any_value = strcmp(wanted->value.data, "*") == 0;
    size_t named = 0, equal = 0, similar = 0;
    for (struct parameter given = {0}; query_next(&query, separators, &given);) {
        if (!parameter_resembles(&given, wanted->name.data))
            continue;
        named++;
        equal += same_bytes(&given.name, &wanted->name) &&
                 (any_value || same_bytes(&given.value, &wanted->value));
        similar += any_value || strcasecmp(given.value.data, wanted->value.data) == 0;
    }
    return surely ? named && equal == named : similar > 0;
}

static bool query_matches(const char *rule, const char *query, bool surely)
{
    bool matches = true;
    const char *wanted = target_query(rule);
    for (struct parameter parameter = {0}; query_next(&wanted, "&", &parameter);) {
        bool modern = parameter_matches(&parameter, query, "&", surely);
        bool old = parameter_matches(&parameter, query, "&;", surely);
        matches &= surely ? modern && old : modern || old;
    }
    return matches;
}

bool rule_takes_method(const char *rule, const char *method)
{
    return rule[0] == '/' || has_method(rule, method) ||
           (has_method(rule, "GET") && strcmp(method, "HEAD") == 0);
}

bool rule_matches(const char *rule, const struct rule_subject *subject, enum certainty certainty)
{
    if (!rule_takes_method(rule, subject->method))
        return false;
    struct path pattern;
    path_read(&pattern, strchr(rule, '/'), subject->reading, true);
    return path_matches(&pattern, &subject->path, certainty == POSSIBLY) &&
           query_matches(rule, subject->query, certainty == SURELY);
}
