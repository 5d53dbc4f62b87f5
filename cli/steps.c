#include "launcher/steps/steps.h"
#include "cli/commands.h"
#include "cli/describe.h"
#include "launcher/task/run.h"

int command_steps(const struct options *options)
{
    struct task_description description;
    struct error error;
    if (!describe_task(options, &description, &error))
        return run_refuse(&description, &error, true);
    return steps_run(&description);
}
