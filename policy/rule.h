/*
 * The text of a rule:
 *
 *   METHOD /path?name=value header:Name=value form:name=value
 *
 * In the path, a segment "*" stands for any one segment and "**" for any number. A final slash
 * means nothing. All after the path is optional, and is a list of conditions, which conditions.h
 * applies. A rule with no method is a pattern, and takes any method.
 */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "policy/target.h"

#define RULE_SIZE_MAX 1024

enum rule_kind {
    RULE_READ,
    RULE_WRITE,
    RULE_WEBSOCKET, /* a pattern */
    RULE_GRAPHQL,   /* a pattern that is one path, with no wildcard or condition */
};

bool rule_check(const char *text, enum rule_kind kind, struct error *error);
/* Checks a write rule's dry-run form: NAME=VALUE. */
bool rule_check_dry_run(const char *text, struct error *error);

/* The rest take checked rules. */

bool rule_takes_method(const char *rule, const char *method);
/* Where the path begins. It ends at a "?", a space or the end. */
const char *rule_path(const char *rule);

enum condition_place {
    CONDITION_QUERY,
    CONDITION_HEADER,
    CONDITION_FORM, /* in the body's form or in the query, since servers merge the two */
};

struct condition {
    enum condition_place place;
    char name[RULE_SIZE_MAX + 1]; /* decoded, like the value */
    char value[RULE_SIZE_MAX + 1];
    bool wildcard; /* the value was followed by a "*" */
};

/* Where the rule's conditions begin, for rule_next_condition. */
const char *rule_conditions(const char *rule);
/* Reads the condition at `*rest`, and moves that past it. False if there are no more. */
bool rule_next_condition(const char **rest, struct condition *condition);
/* Whether the rule has a condition of this name in this place. */
bool rule_names(const char *rule, enum condition_place place, const char *name);
