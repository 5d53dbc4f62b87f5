/* The tools of a sandbox whose program is cordon:shell (docs/mcp.md). */
#pragma once

#include "clients/mcp/shell/box.h"

json_t *shell_tools_list(const struct profile *profile);

/* `params` names a listed tool. Returns the result. */
json_t *shell_tools_call(struct box *box, const json_t *params);
