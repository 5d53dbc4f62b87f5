#include "policy/rule.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

#define METHOD_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ-"
#define NAME_LETTERS   METHOD_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789"
#define PLAIN_LETTERS  NAME_LETTERS "._~"

#define HEADER_PREFIX " header:"
#define FORM_PREFIX   " form:"

static const char *const read_methods[] = {
    "GET", "HEAD", "POST", "OPTIONS", "QUERY", "PROPFIND", "REPORT", "SEARCH",
};

static bool has_method(const char *rule, const char *method)
{
    return text_starts_with(rule, method) && rule[strlen(method)] == ' ';
}

bool rule_takes_method(const char *rule, const char *method)
{
    if (rule[0] == '/' || has_method(rule, method))
        return true;
    return has_method(rule, "GET") && strcmp(method, "HEAD") == 0;
}

const char *rule_path(const char *rule)
{
    return strchr(rule, '/');
}

const char *rule_conditions(const char *rule)
{
    const char *path = rule_path(rule);
    return path + strcspn(path, "? ");
}

static void decode_word(char *out, const char *text, size_t size, enum condition_place place)
{
    for (size_t i = 0; i < size; i++) {
        bool space = text[i] == '+' && place != CONDITION_HEADER;
        out[i] = (char)(space ? ' ' : text[i]);
    }
    out[percent_decode(out, size)] = '\0';
}

bool rule_next_condition(const char **rest, struct condition *condition)
{
    const char *text = *rest;
    if (*text == '?')
        text++;
    text += strspn(text, "&");
    if (!*text)
        return false;

    condition->place = CONDITION_QUERY;
    if (*text == ' ') {
        condition->place =
            text_starts_with(text, HEADER_PREFIX) ? CONDITION_HEADER : CONDITION_FORM;
        text = strchr(text, ':') + 1;
    }

    size_t size = strcspn(text, "& ");
    size_t name_size = strcspn(text, "=& ");
    size_t value_start = MIN(name_size + 1, size);
    condition->wildcard = text[size - 1] == '*';
    size_t value_end = condition->wildcard ? size - 1 : size;

    decode_word(condition->name, text, name_size, condition->place);
    decode_word(condition->value, text + value_start, value_end - value_start, condition->place);
    *rest = text + size;
    return true;
}

bool rule_names(const char *rule, enum condition_place place, const char *name)
{
    struct condition condition;
    for (const char *rest = rule_conditions(rule); rule_next_condition(&rest, &condition);)
        if (condition.place == place && strcasecmp(condition.name, name) == 0)
            return true;
    return false;
}

/* Each check returns what is wrong, or NULL. */

static const char *check_method(const char *rule, enum rule_kind kind)
{
    size_t size = strspn(rule, METHOD_LETTERS);
    if (!size || rule[size] != ' ' || rule[size + 1] != '/')
        return "a rule is a method in capitals, a space and a path, such as GET /repos/**";
    if (has_method(rule, "CONNECT") || has_method(rule, "TRACE"))
        return "CONNECT and TRACE cannot be granted; for a tunnel, use a `tcp` grant";
    if (kind != RULE_READ)
        return NULL;

    for (size_t i = 0; i < ARRAY_COUNT(read_methods); i++)
        if (has_method(rule, read_methods[i]))
            return NULL;
    return "this method changes things, so it belongs under `write`";
}

static const char *check_stars(const char *target)
{
    const char *query = strchrnul(target, '?');
    for (const char *star = strchr(target, '*'); star; star = strchr(star, '*')) {
        size_t count = strspn(star, "*");
        char before = star[-1];
        char after = star[count];

        bool whole_segment = before == '/' && count <= 2 && (!after || strchr("/?", after));
        bool whole_value = before == '=' && count == 1 && (!after || after == '&');
        if (!(star < query ? whole_segment : whole_value))
            return "* and ** stand for whole path segments, and * for a parameter's whole value";
        star += count;
    }
    return NULL;
}

static const char *check_query(const char *query)
{
    size_t size = strlen(query);
    bool ends_in_star = size >= 4 && strcasecmp(query + size - 4, "=%2A") == 0;
    if (ends_in_star || strcasestr(query, "=%2A&") || strstr(query, "%00"))
        return "a parameter cannot hold a NUL, or have a literal * for its whole value";
    if (strchr(query, ';'))
        return "a ; in the query must be written %3B";
    return NULL;
}

static const char *check_target(const char *target)
{
    const char *problem = target_check(target);
    if (problem)
        return problem;
    if (memmem(target, strcspn(target, "?"), "//", 2))
        return "the path has a doubled slash";

    problem = check_stars(target);
    if (problem)
        return problem;
    return check_query(target_query(target));
}

/* These describe one connection or frame the body, and are gone before a request is judged. */
static bool is_unseen_header(const char *name)
{
    static const char *const names[] = {
        "Host", "Content-Length", "Transfer-Encoding", "Connection", "Upgrade", "TE", "Expect",
        NULL,
    };
    return text_is_among(name, names);
}

/* The text is one condition, with the space before it. */
static const char *check_condition(const char *text)
{
    bool header = text_starts_with(text, HEADER_PREFIX);
    if (!header && !text_starts_with(text, FORM_PREFIX))
        return "only header:NAME=VALUE and form:NAME=VALUE may follow the path; write a space in "
               "the path as %20";

    const char *name = strchr(text, ':') + 1;
    size_t name_size = strspn(name, header ? NAME_LETTERS "_" : PLAIN_LETTERS "%");
    if (!name_size || name[name_size] != '=' || !name[name_size + 1])
        return "a condition is a name, = and a value, such as header:X-Amz-Target=Service.Get*";

    const char *value = name + name_size + 1;
    value += strspn(value, PLAIN_LETTERS "%/:@+=,$!");
    if ((*value && strcmp(value, "*") != 0) || strstr(name, "%00"))
        return "a condition's value may end in *, and must have other punctuation percent-encoded";

    CLEANUP(free_text) char *bare_name = xstrndup(name, name_size);
    if (header && is_unseen_header(bare_name))
        return "cordon writes this header itself, so no rule can name it";
    return NULL;
}

static const char *check_pattern(const char *pattern)
{
    size_t size = strcspn(pattern, " ");
    CLEANUP(free_text) char *target = xstrndup(pattern, size);
    const char *problem = check_target(target);

    for (const char *at = pattern + size; *at && !problem; at += size) {
        size = 1 + strcspn(at + 1, " ");
        CLEANUP(free_text) char *condition = xstrndup(at, size);
        problem = check_condition(condition);
    }
    return problem;
}

static const char *check_rule(const char *text, enum rule_kind kind)
{
    if (kind == RULE_GRAPHQL && strpbrk(text, "*? "))
        return "this endpoint is one path, with no wildcard, query or space";
    if (kind == RULE_GRAPHQL || kind == RULE_WEBSOCKET)
        return check_pattern(text);

    const char *problem = check_method(text, kind);
    if (problem)
        return problem;
    return check_pattern(rule_path(text));
}

bool rule_check(const char *text, enum rule_kind kind, struct error *error)
{
    if (strlen(text) > RULE_SIZE_MAX)
        return fail(error, "a rule may have at most %d bytes", RULE_SIZE_MAX);

    const char *problem = check_rule(text, kind);
    if (problem)
        return fail(error, "'%s': %s", text, problem);
    return true;
}

bool rule_check_dry_run(const char *text, struct error *error)
{
    size_t name_size = strspn(text, PLAIN_LETTERS);
    if (name_size && text[name_size] == '=') {
        const char *value = text + name_size + 1;
        size_t value_size = strspn(value, PLAIN_LETTERS);
        if (value_size && !value[value_size] && name_size + value_size <= RULE_SIZE_MAX)
            return true;
    }
    return fail(error, "'%s' is not one query parameter, such as dryRun=All", text);
}
