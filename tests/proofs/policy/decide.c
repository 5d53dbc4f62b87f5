/* What becomes of a target that target_check refuses. */
#include "tests/proofs/models/error.h"

#include "policy/decide.c"

static const char *passed_target;

const char *target_check(const char *target)
{
    if (any_bool())
        return "a problem";
    passed_target = target;
    return NULL;
}

struct decision contract_decide_by_rules(const struct grant *grant, const struct question *question,
                                         const struct arguments *arguments, struct error *reason)
{
    CLAIM(question->target == passed_target, "rules are tried only on a target that has passed");
    return ANY(struct decision);
}

/* The other checks on a request may say anything. */

bool contract_check_headers(struct headers headers, struct error *error)
{
    return any_bool();
}

bool contract_check_query(const struct parameters *query, struct error *error)
{
    return any_bool();
}

int strcmp(const char *a, const char *b)
{
    return ANY(int);
}

const char *headers_find(struct headers headers, const char *name)
{
    return NULL;
}

bool aws_may_read_form(const char *type)
{
    return any_bool();
}

void arguments_parse(struct arguments *arguments, const struct question *question, bool any_type)
{
}

/*
 * It meets no rule, and is denied.
 *
 * Contract: decide_by_rules check_headers check_query
 * Without: `decide_alone: if (problem)`
 */
void prove_refused_target_is_denied(void)
{
    struct grant grant = ANY(struct grant);
    struct question question = ANY(struct question);
    question.target = "/";
    struct error reason;

    struct decision decision = decide_alone(&grant, &question, &reason);

    if (!passed_target)
        CLAIM(decision.verdict == VERDICT_DENY, "the request is denied");
}
