#include "cli/task_syntax.h"

const struct command run_syntax = {
    .name = "run",
    .usage = TASK_USAGE "\n       cordon run [OPTION...] -- PROGRAM [ARG...]"
                        "\n       cordon run [OPTION...] --image NAME [-- PROGRAM [ARG...]]",
    .summary = "Run a task in a fresh microVM",
    .options = TASK_OPTIONS | OPTION_BIT(TIMINGS) | OPTION_BIT(FORWARD_SIGNALS),
    .most_operands = 1,
    .takes_rest = true,
};

const struct command steps_syntax = {
    .name = "steps",
    .usage = TASK_USAGE,
    .summary = "Run a task in steps that can be rolled back",
    .options = TASK_OPTIONS,
    .least_operands = 1,
    .most_operands = 1,
    .takes_rest = true,
};

const struct command live_syntax = {
    .name = "live",
    .usage = "--control-fd NUMBER " TASK_USAGE,
    .summary = "Run a task that goes on between a client's calls",
    .options = TASK_OPTIONS | OPTION_BIT(CONTROL_FD),
    .least_operands = 1,
    .most_operands = 1,
    .takes_rest = true,
};

const struct command apply_syntax = {
    .name = "apply",
    .usage = "[OPTION...] IMAGE PLAN",
    .summary = "Send the writes of a plan",
    .options = SPEC_OPTIONS | OPTION_BIT(DIGEST) | OPTION_BIT(PLAN_DIGEST) | OPTION_BIT(RESEND) |
               OPTION_BIT(DROP) | NETWORK_OPTIONS,
    .least_operands = 2,
    .most_operands = 2,
};
