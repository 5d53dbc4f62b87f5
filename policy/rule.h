/*
 * Rules: "METHOD /path?name=value&other=*". In the path, a segment "*" stands for any one segment
 * and "**" for any number. A final slash means nothing. The query string is ignored, but for the
 * parameters that the rule names.
 */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "policy/target.h"

#define RULE_SIZE_MAX 1024

enum rule_kind {
    RULE_READ,
    RULE_WRITE,
    RULE_WEBSOCKET, /* a pattern with no method */
    RULE_GRAPHQL,   /* a path with no method, wildcard or query */
};

bool rule_check(const char *text, enum rule_kind kind, struct error *error);
/* Checks a write rule's dry-run form: NAME=VALUE. */
bool rule_check_dry_run(const char *text, struct error *error);

/* The rest take checked rules or patterns. */

bool rule_takes_method(const char *rule, const char *method);

/* A request, with its path in one of its readings. */
struct rule_subject {
    const char *method;
    const char *query;
    unsigned reading;
    struct path path;
};

enum certainty {
    SURELY,   /* however a server takes the query */
    POSSIBLY, /* on a server that folds case, or picks among repeated parameters */
};

/* A pattern matches any method. */
bool rule_matches(const char *rule, const struct rule_subject *subject, enum certainty certainty);
