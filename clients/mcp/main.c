/* cordon-mcp: `cordon mcp`, which serves a sandbox to an MCP client on stdio (docs/mcp.md). */
#include <stdlib.h>

#include "cli/commands.h"
#include "clients/mcp/tools.h"

int main(int argc, char **argv)
{
    struct options options;
    struct profile profile;
    struct server server;
    struct tools tools;
    struct error error;
    char **words = argv + MIN(argc, 2);
    if (!command_parse(command_find("mcp"), words, &options, &error)) {
        say("%s", error.text);
        return STATUS_REFUSED;
    }
    if (!profile_load(&profile, &options, words))
        return STATUS_REFUSED;
    if (!server_open(&server, tools_list(&profile), tools_instructions, &error)) {
        say("%s", error.text);
        return STATUS_REFUSED;
    }
    tools_open(&tools, &profile, &server);
    for (const json_t *call; (call = server_next_call(&server));)
        server_answer(&server, tools_call(&tools, call));
    return sandbox_finish(&tools.sandbox);
}
