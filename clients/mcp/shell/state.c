/* The tools for the sandbox as a whole: checkpoint, rollback, release and grants. */
#include <inttypes.h>

#include "base/json.h"
#include "clients/mcp/report.h"
#include "clients/mcp/shell/tool.h"

#define CHECKPOINTS_MAX 1e9

static bool call_checkpoint(struct call *call)
{
    size_t number;
    if (!box_prepare(call->box, &call->error))
        return false;
    if (!box_checkpoint(call->box, &number, &call->error))
        return false;

    buffer_printf(&call->said, "Checkpoint %zu.", number);
    return true;
}

static bool call_rollback(struct call *call)
{
    size_t number = (size_t)arguments_number(call->arguments, "checkpoint", 0);
    if (!box_start(call->box, &call->error))
        return false;
    json_auto_t *committed = box_roll_back(call->box, number, &call->error);
    if (!committed)
        return false;

    buffer_printf(&call->said, "The sandbox is back at checkpoint %zu.", number);
    for (size_t i = 0; i < BOX_EXCHANGES_MAX; i++) {
        const struct exchange *job = &call->box->exchanges[i];
        if (job->state != EXCHANGE_FREE)
            buffer_printf(&call->said, " Job %" PRIu32 " goes on from there.", job->channel);
    }
    report_committed(&call->said, committed);
    return true;
}

static bool call_release(struct call *call)
{
    size_t number = (size_t)arguments_number(call->arguments, "checkpoint", 0);
    if (!box_start(call->box, &call->error))
        return false;
    if (!box_release(call->box, number, &call->error))
        return false;

    buffer_printf(&call->said, "Checkpoint %zu is released.", number);
    return true;
}

static bool call_grants(struct call *call)
{
    report_grants(&call->said, &call->box->sandbox);
    sandbox_take_lines(&call->box->sandbox);
    return true;
}

const struct tool state_tools[] = {
    {
        .name = "checkpoint",
        .title = "Take a checkpoint",
        .description = "Keeps the sandbox's files, memory and running jobs as they are now, and "
                       "returns a number for `rollback`. It is kept until `release`.",
        .reach = TOOL_CHANGES,
        .call = call_checkpoint,
    },
    {
        .name = "rollback",
        .title = "Roll back",
        .description = "Puts the sandbox's files, memory and jobs back as they were at a "
                       "checkpoint. Requests that were sent over the network are not undone, and "
                       "the approved writes among them are listed.",
        .reach = TOOL_CHANGES,
        .call = call_rollback,
        .arguments = {{"checkpoint", ARGUMENT_WHOLE_NUMBER,
                       "A number that `checkpoint` gave, or 0 for the start.", .required = true,
                       .most = CHECKPOINTS_MAX}},
    },
    {
        .name = "release",
        .title = "Release a checkpoint",
        .description = "Gives up a checkpoint, to make room for others.",
        .reach = TOOL_CHANGES,
        .call = call_release,
        .arguments = {{"checkpoint", ARGUMENT_WHOLE_NUMBER, "A number that `checkpoint` gave.",
                       .required = true, .least = 1, .most = CHECKPOINTS_MAX}},
    },
    {
        .name = "grants",
        .title = "Read the grants",
        .description = REPORT_GRANTS_WORDS,
        .reach = TOOL_READS,
        .call = call_grants,
    },
    {0},
};
