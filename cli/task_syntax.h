/* The syntax of the commands that start a task, which are all that cordon itself parses. */
#pragma once

#include "cli/options.h"

#define SPEC_OPTIONS (OPTION_BIT(SOURCE) | OPTION_BIT(PULL))
#define NETWORK_OPTIONS                                                                            \
    (OPTION_BIT(TRUST) | OPTION_BIT(SECRET) | OPTION_BIT(PROXY) | OPTION_BIT(LOG) |                \
     OPTION_BIT(APPROVER) | OPTION_BIT(APPROVAL_TIMEOUT))

#define TASK_OPTIONS (OPTION_BIT(TIMINGS) - 1) /* all that come before it */
#define TASK_USAGE   "[OPTION...] SPEC|IMAGE [-- ARG...]"

extern const struct command run_syntax, steps_syntax, live_syntax, apply_syntax;
