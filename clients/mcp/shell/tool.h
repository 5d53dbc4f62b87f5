/* What a tool of the live sandbox is. None takes a host path, or can approve or widen anything. */
#pragma once

#include "clients/mcp/shell/arguments.h"
#include "clients/mcp/shell/box.h"

struct call {
    struct box *box;
    const json_t *arguments; /* they have been checked */

    struct buffer said; /* the host's words, for the result's first block */
    json_t *content;    /* the blocks that follow, with what came from the sandbox */
    struct error error; /* a tool that is false says why here, or else in `said` */
};

enum tool_reach {
    TOOL_READS,
    TOOL_CHANGES,     /* the sandbox */
    TOOL_REACHES_OUT, /* through its network grants too */
};

struct tool {
    const char *name, *title, *description;
    enum tool_reach reach;
    bool (*call)(struct call *call);
    struct argument arguments[7];
};

/* Each ends with a NULL name. */
extern const struct tool command_tools[], file_tools[], state_tools[];
