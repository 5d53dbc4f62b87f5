#include "policy/covers.h"

#include <string.h>

#include "base/alloc.h"
#include "policy/aws.h"

bool address_range_covers(const struct address_range *outer, const struct address_range *inner)
{
    return outer->bits <= inner->bits && address_allowed(&inner->base, outer);
}

static bool path_covers(const char *outer, const char *inner)
{
    struct path outer_path, inner_path;

    /* A request is allowed only if it matches in each of these readings. */
    for (unsigned reading = 0; reading < READINGS_SOUND; reading++) {
        path_read_pattern(&outer_path, outer, reading);
        path_read_pattern(&inner_path, inner, reading);
        if (!path_matches(&outer_path, &inner_path, false))
            return false;
    }
    return true;
}

static bool condition_covers(const struct condition *outer, const struct condition *inner)
{
    if (outer->place != inner->place)
        return false;
    bool same_name = outer->place == CONDITION_HEADER ? strcasecmp(outer->name, inner->name) == 0
                                                      : strcmp(outer->name, inner->name) == 0;
    if (!same_name || (inner->wildcard && !outer->wildcard))
        return false;
    return condition_takes_value(outer, inner->value, strlen(inner->value));
}

static bool rule_implies(const char *rule, const struct condition *wanted)
{
    struct condition own;
    for (const char *rest = rule_conditions(rule); rule_next_condition(&rest, &own);)
        if (condition_covers(wanted, &own))
            return true;
    return false;
}

bool rule_covers(const char *outer, const char *inner)
{
    CLEANUP(free_text) char *method = xstrndup(inner, strcspn(inner, " /"));
    if (!rule_takes_method(outer, method) || !path_covers(rule_path(outer), rule_path(inner)))
        return false;

    struct condition condition;
    for (const char *rest = rule_conditions(outer); rule_next_condition(&rest, &condition);)
        if (!rule_implies(inner, &condition))
            return false;

    /* To name an AWS operation narrows a rule, but also lets in a read that was kept out. */
    for (const char *rest = rule_conditions(inner); rule_next_condition(&rest, &condition);)
        if (aws_condition_is_operation(&condition) &&
            !rule_names(outer, condition.place, condition.name))
            return false;
    return true;
}
