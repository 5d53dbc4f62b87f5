#include "clients/mcp/shell/tools.h"

#include <assert.h>
#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "clients/mcp/output.h"
#include "clients/mcp/shell/tool.h"

static const struct tool *const groups[] = {command_tools, file_tools, state_tools};

static json_t *describe_tool(const struct tool *tool, const struct profile *profile)
{
    bool reaches_out = tool->reach == TOOL_REACHES_OUT && profile->has_network;
    json_t *annotations = json_pack("{sb sb}", "readOnlyHint", tool->reach == TOOL_READS,
                                    "openWorldHint", reaches_out);
    return json_pack("{ss ss ss so so}", "name", tool->name, "title", tool->title, "description",
                     tool->description, "inputSchema", arguments_schema(tool->arguments),
                     "annotations", annotations);
}

json_t *shell_tools_list(const struct profile *profile)
{
    json_t *list = json_array();
    for (size_t i = 0; i < ARRAY_COUNT(groups); i++)
        for (const struct tool *tool = groups[i]; tool->name; tool++)
            json_array_append_new(list, describe_tool(tool, profile));
    return list;
}

static const struct tool *find_tool(const json_t *params)
{
    for (size_t i = 0; i < ARRAY_COUNT(groups); i++)
        for (const struct tool *tool = groups[i]; tool->name; tool++)
            if (json_text_is(params, "name", tool->name))
                return tool;
    return NULL;
}

/* A denial quotes the guest's request, so it has a block of its own, apart from the host's words.
 */
static void add_denials(struct call *call)
{
    struct buffer *denials = &call->box->sandbox.denials;
    if (denials->size == 0)
        return;

    buffer_append_text(&call->said, " Network requests were denied. Only the operator can grant "
                                    "them, by adding to the spec.");
    output_add_text(call->content, "denials", denials);
    buffer_free(denials);
}

json_t *shell_tools_call(struct box *box, const json_t *params)
{
    const struct tool *tool = find_tool(params);
    assert(tool);
    struct call call = {
        .box = box,
        .arguments = json_object_get(params, "arguments"),
        .content = json_array(),
    };

    bool done = arguments_check(tool->arguments, call.arguments, &call.error);
    if (done)
        done = tool->call(&call);

    /* An error may quote the guest or the model, so it is kept to one line. */
    CLEANUP(buffer_free) struct buffer first = {0};
    if (!done && call.error.text[0]) {
        text_escape(&first, call.error.text, strlen(call.error.text));
        buffer_append_text(&first, ".");
    }
    if (tool->reach == TOOL_REACHES_OUT)
        add_denials(&call);
    buffer_append(&first, call.said.data, call.said.size);
    buffer_free(&call.said);

    json_array_insert_new(call.content, 0,
                          json_pack("{ss ss%}", "type", "text", "text", first.data, first.size));
    return json_pack("{so sb}", "content", call.content, "isError", !done);
}
