/* cordon-mcp: `cordon mcp`, which serves a sandbox to an MCP client on stdio (docs/mcp.md). */
#include <stdlib.h>

#include "cli/commands.h"
#include "clients/mcp/shell/tools.h"
#include "clients/mcp/tools.h"

static int serve_steps(const struct profile *profile, struct server *server)
{
    struct tools tools;
    tools_open(&tools, profile, server);
    for (const json_t *call; (call = server_next_call(server));)
        server_answer(server, tools_call(&tools, call));
    return sandbox_finish(&tools.sandbox);
}

static int serve_shell(const struct profile *profile, struct server *server)
{
    struct box box;
    box_open(&box, profile, server);
    for (const json_t *call; (call = server_next_call(server));)
        server_answer(server, shell_tools_call(&box, call));
    return sandbox_finish(&box.sandbox);
}

int main(int argc, char **argv)
{
    struct options options;
    struct profile profile;
    struct server server;
    struct error error;
    char **words = argv + MIN(argc, 2);
    if (!command_parse(command_find("mcp"), words, &options, &error)) {
        say("%s", error.text);
        return STATUS_REFUSED;
    }
    if (!profile_load(&profile, &options, words))
        return STATUS_REFUSED;

    json_t *tools = profile.has_shell ? shell_tools_list(&profile) : tools_list(&profile);
    if (!server_open(&server, tools, tools_instructions, &error)) {
        say("%s", error.text);
        return STATUS_REFUSED;
    }
    if (profile.has_shell)
        return serve_shell(&profile, &server);
    return serve_steps(&profile, &server);
}
