/*
 * Judges requests to a remote MCP server (Streamable HTTP), where every message goes to one path.
 * A call of a tool is a read or a write by the tool's name. The protocol's own housekeeping is a
 * read, and all else is denied.
 */
#pragma once

#include "policy/question.h"
#include "policy/table.h"

/* A pattern is a tool's name, in which "*" stands for any run of characters. */
bool mcp_check_pattern(const char *pattern, struct error *error);

/* Returns the first pattern that takes the name, or NULL. A pattern may stand for the name. */
const char *mcp_find_pattern(const struct strings *patterns, const char *name);

/* The request is at the grant's `mcp` path. Its body, if it has one, has been read. */
struct decision mcp_decide(const struct grant_mcp *mcp, const struct question *question,
                           struct error *reason);
