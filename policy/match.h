/*
 * Finds the rule of a grant that a request falls under.
 *
 * A request is allowed only if some rule matches each reading of its path (target.h), and it is a
 * read only if no reading, and no way of taking its arguments (conditions.h), might be a write.
 */
#pragma once

#include "policy/conditions.h"
#include "policy/table.h"

/* Where two rules match, the one that comes first here wins. */
enum rule_role {
    ROLE_GRAPHQL,
    ROLE_WRITE,
    ROLE_READ,
};

enum match_result {
    MATCH_FOUND,
    MATCH_NONE,
    MATCH_UNNAMED_OPERATION, /* a read rule would match, but for what aws.h asks of it */
    MATCH_OTHER_READING,     /* a rule matches, but not in every reading */
    MATCH_ROUND_GRAPHQL,     /* it might reach that endpoint without being looked into */
    MATCH_NEEDS_BODY,
};

struct match {
    enum match_result result;
    /* The rest is for MATCH_FOUND. */
    enum rule_role role;
    const char *rule;
    const char *dry_run; /* the rule's dry-run form, if no other rule could apply */
};

/* The target has passed target_check. */
struct match match_request(const struct grant *grant, const struct question *question,
                           const struct arguments *arguments);
