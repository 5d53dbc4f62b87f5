#include "launcher/task/run.h"
#include "cli/commands.h"
#include "cli/describe.h"

int command_run(const struct options *options)
{
    struct task_description description;
    struct error error;
    if (!describe_task(options, &description, &error))
        return run_refuse(&description, &error, false);
    return run_task(&description);
}
