/* The three tools: run, rollback and grants. */
#pragma once

#include "clients/mcp/sandbox.h"

struct tools {
    struct sandbox sandbox;
    /*
     * A call can take several of cordon's steps, and a new task counts from 0 again. So the model
     * has numbers of its own, which index this list of cordon's. A lost task's are null.
     */
    json_t *steps;
    size_t present;
};

extern const char tools_instructions[];

void tools_open(struct tools *tools, const struct profile *profile, struct server *server);
json_t *tools_list(const struct profile *profile);
/* `params` names a listed tool. Returns the result. */
json_t *tools_call(struct tools *tools, const json_t *params);
