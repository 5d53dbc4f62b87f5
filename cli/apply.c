#include "launcher/apply/apply.h"
#include "cli/commands.h"
#include "cli/describe.h"

static bool describe_apply(const struct options *options, struct apply_description *description,
                           struct error *error)
{
    description->plan_path = options->operands.items[1];
    description->plan_digest = option_digest(options, OPTION_PLAN_DIGEST);
    description->resend = options->given[OPTION_RESEND];
    description->drop = options->given[OPTION_DROP];
    if (!describe_task(options, &description->task, error))
        return false;

    if (description->plan_digest && description->task.approvals.program)
        return fail(error, "give either --plan-digest or --approver");
    return true;
}

int command_apply(const struct options *options)
{
    struct apply_description description;
    struct error error;
    if (!describe_apply(options, &description, &error)) {
        say("%s", error.text);
        return STATUS_REFUSED;
    }
    return apply_plan(&description);
}
