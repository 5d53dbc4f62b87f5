/*
 * A request is allowed only if a rule matches each reading of its path (see target.h), and is a
 * read only if no reading might be a write.
 */
#include "policy/decide.h"

#include <string.h>

#include "policy/rule.h"

#define FORM_SEARCHED_MAX MIB /* it is searched once for each name, while all else waits */

static struct decision deny(const char *reason)
{
    return (struct decision){.verdict = VERDICT_DENY, .reason = reason};
}

static const struct grant_rule *find(const struct grant_rules *rules, enum certainty certainty,
                                     const struct rule_subject *subject)
{
    for (size_t i = 0; i < rules->count; i++)
        if (rule_matches(rules->items[i].text, subject, certainty))
            return &rules->items[i];
    return NULL;
}

static struct decision decide_reading(const struct grant *grant, const struct rule_subject *subject,
                                      bool websocket)
{
    if (websocket) {
        for (size_t i = 0; i < grant->websocket.count; i++)
            if (rule_matches(grant->websocket.items[i], subject, SURELY))
                return (struct decision){VERDICT_READ, .rule = grant->websocket.items[i]};
        return deny("no `websocket` rule matches");
    }
    bool may_carry_graphql = !strcmp(subject->method, "POST") || !strcmp(subject->method, "GET");
    if (grant->graphql && may_carry_graphql && rule_matches(grant->graphql, subject, SURELY))
        return (struct decision){VERDICT_GRAPHQL, .rule = grant->graphql};
    const struct grant_rule *rule = find(&grant->write, SURELY, subject);
    if (rule)
        return (struct decision){VERDICT_WRITE, .rule = rule->text, .dry_run = rule->dry_run};
    rule = find(&grant->read, SURELY, subject);
    return rule ? (struct decision){VERDICT_READ, .rule = rule->text} : deny("no rule matches");
}

/* The rule under which some server might take this for a write, or NULL. */
static const char *possible_write(const struct grant *grant, const struct rule_subject *subject)
{
    const struct grant_rule *rule = find(&grant->write, POSSIBLY, subject);
    if (!rule && grant->graphql && rule_matches(grant->graphql, subject, POSSIBLY))
        return grant->graphql;
    return rule ? rule->text : NULL;
}

struct decision decide_request(const struct grant *grant, const char *method, const char *target,
                               bool websocket)
{
    if (strcmp(method, "CONNECT") == 0)
        return deny("CONNECT would bypass the rules; a tunnel needs a `tcp` grant");
    const char *problem = target_check(target);
    if (problem)
        return deny(problem);
    struct rule_subject subject = {.method = method, .query = target_query(target)};
    if (query_mentions(subject.query, "_method"))
        return deny("a _method parameter could override the method");

    path_read(&subject.path, target, 0, false);
    struct decision decision = decide_reading(grant, &subject, websocket);
    decision.grantable = decision.verdict == VERDICT_DENY;
    unsigned step = target_reading_step(target);
    for (; decision.verdict != VERDICT_DENY && subject.reading <= READING_ALL;
         subject.reading += step) {
        path_read(&subject.path, target, subject.reading, false);
        const char *write = websocket ? NULL : possible_write(grant, &subject);
        if (write && decision.verdict == VERDICT_READ)
            decision = (struct decision){VERDICT_WRITE, .rule = write};
        /* Only a broken server reads this way, and names such as %23general must still work. */
        if (subject.reading & READING_END_AT_DECODED_QUERY)
            continue;
        struct decision other = decide_reading(grant, &subject, websocket);
        if (other.verdict == VERDICT_DENY)
            return deny("a server may read this path as another, which no rule matches");
        if (other.rule != decision.rule && decision.verdict != VERDICT_READ)
            decision = (struct decision){VERDICT_WRITE, .rule = decision.rule};
    }
    return decision;
}

static bool names_a_parameter(const char *rule, const char *method, const struct buffer *form)
{
    bool named = false;
    const char *query = rule_takes_method(rule, method) ? target_query(rule) : "";
    for (struct parameter parameter = {0}; query_next(&query, "&", &parameter);)
        named = named || !form || form->size > FORM_SEARCHED_MAX ||
                body_names(form, parameter.name.data);
    return named;
}

const char *decide_form(const struct grant *grant, const struct decision *decision,
                        const char *method, const struct buffer *form)
{
    for (size_t i = 0; i < grant->write.count; i++)
        if (names_a_parameter(grant->write.items[i].text, method, form))
            return grant->write.items[i].text;
    return names_a_parameter(decision->rule, method, form) ? decision->rule : NULL;
}

const char *decide_dry_run(const struct decision *decision, const char *method, const char *target,
                           const struct buffer *body)
{
    if (!decision->dry_run)
        return "the rule names no dry-run form";
    if (body->size && strcmp(method, "DELETE") == 0)
        return "a DELETE with a body may be carried out in spite of the dry-run parameter";
    char name[RULE_SIZE_MAX + 1] = "";
    memcpy(name, decision->dry_run, strcspn(decision->dry_run, "="));
    if (query_mentions(target_query(target), name) || body_names(body, name))
        return "the request already sets the dry-run parameter, and its value might win";
    return NULL;
}
