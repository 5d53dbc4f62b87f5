/* A grant's answer to a question (question.h). */
#pragma once

#include <stdbool.h>

#define TOOL_NAME_MAX 128

enum verdict {
    VERDICT_DENY,
    VERDICT_READ,
    VERDICT_WRITE,
    VERDICT_NEEDS_BODY, /* ask again with the whole body */
};

struct decision {
    enum verdict verdict;
    const char *rule;    /* the one that allows it */
    const char *dry_run; /* that rule's dry-run form, if it surely applies */
    bool also_reads;     /* a write that copies something, and so needs the grant's reads too */
    bool grantable;      /* a denial that one more rule would lift */
    bool ends_session;   /* of MCP */
    char tool[TOOL_NAME_MAX + 1]; /* the MCP tool that it calls, or "" */
};
