#include <limits.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/describe.h"
#include "launcher/steps/live.h"
#include "launcher/task/run.h"
#include "policy/quantity.h"

static bool parse_descriptor(const char *text, int *fd, struct error *error)
{
    uint64_t number;
    if (!text)
        return fail(error, "live needs --control-fd; see `cordon live --help`");
    if (!quantity_parse(&in_count, text, &number, error) || number <= STDERR_FILENO ||
        number > INT_MAX)
        return fail(error, "--control-fd takes the number of a descriptor, from 3 on");

    *fd = (int)number;
    return true;
}

int command_live(const struct options *options)
{
    struct task_description description;
    struct error error;
    if (!describe_task(options, &description, &error))
        return run_refuse(&description, &error, false);

    int control;
    if (!parse_descriptor(option_value(options, OPTION_CONTROL_FD), &control, &error))
        return run_refuse(&description, &error, false);
    return live_run(&description, control);
}
