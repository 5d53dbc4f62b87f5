#include "cli/commands.h"

#include <string.h>

#define SPEC_OPTIONS (OPTION_BIT(SOURCE) | OPTION_BIT(PULL))
#define NETWORK_OPTIONS                                                                            \
    (OPTION_BIT(TRUST) | OPTION_BIT(SECRET) | OPTION_BIT(PROXY) | OPTION_BIT(LOG) |                \
     OPTION_BIT(APPROVER) | OPTION_BIT(APPROVAL_TIMEOUT))

#define TASK_OPTIONS (OPTION_BIT(TIMINGS) - 1) /* all that come before it */
#define TASK_USAGE   "[OPTION...] SPEC|IMAGE [-- ARG...]"

/* Of `serve`: its own, and those that it gives to each sandbox. */
#define SERVER_OPTIONS                                                                             \
    (OPTION_BIT(LISTEN) | OPTION_BIT(STATE) | OPTION_BIT(DOMAIN) | OPTION_BIT(TLS_CERTIFICATE) |   \
     OPTION_BIT(TLS_KEY) | OPTION_BIT(PLAIN_HTTP) | OPTION_BIT(MAX_SANDBOXES) |                    \
     OPTION_BIT(MAX_MEMORY))
#define SANDBOX_OPTIONS                                                                            \
    (OPTION_BIT(BIND) | OPTION_BIT(WITHOUT) | OPTION_BIT(ENV) | OPTION_BIT(LIMIT) |                \
     OPTION_BIT(REQUIRE_HARDWARE) | (NETWORK_OPTIONS & ~OPTION_BIT(LOG)))

const struct command commands[] = {
    {
        .name = "run",
        .usage = TASK_USAGE "\n       cordon run [OPTION...] -- PROGRAM [ARG...]"
                            "\n       cordon run [OPTION...] --image NAME [-- PROGRAM [ARG...]]",
        .summary = "Run a task in a fresh microVM",
        .options = TASK_OPTIONS | OPTION_BIT(TIMINGS) | OPTION_BIT(FORWARD_SIGNALS),
        .most_operands = 1,
        .takes_rest = true,
    },
    {
        .name = "steps",
        .usage = TASK_USAGE,
        .summary = "Run a task in steps that can be rolled back",
        .options = TASK_OPTIONS,
        .least_operands = 1,
        .most_operands = 1,
        .takes_rest = true,
    },
    {
        .name = "live",
        .usage = "--control-fd NUMBER " TASK_USAGE,
        .summary = "Run a task that goes on between a client's calls",
        .options = TASK_OPTIONS | OPTION_BIT(CONTROL_FD),
        .least_operands = 1,
        .most_operands = 1,
        .takes_rest = true,
    },
    {
        .name = "mcp",
        .usage = TASK_USAGE,
        .summary = "Serve the sandbox to an MCP client",
        .options = TASK_OPTIONS & ~OPTION_BIT(RESULT),
        .least_operands = 1,
        .most_operands = 1,
        .takes_rest = true,
    },
    {
        .name = "serve",
        .usage = "[OPTION...] [[NAME=]SPEC|IMAGE...]",
        .summary = "Serve sandboxes to programs written for E2B",
        .options = SERVER_OPTIONS | SANDBOX_OPTIONS | SPEC_OPTIONS | OPTION_BIT(IMAGE),
        .most_operands = SIZE_MAX,
    },
    {
        .name = "warm",
        .usage = "list|prune",
        .summary = "List or remove warm starts",
        .least_operands = 1,
        .most_operands = 1,
    },
    {
        .name = "init",
        .usage = "PROGRAM\n       cordon init --image NAME [PROGRAM]",
        .summary = "Print a starter spec for a program or a container image",
        .options = OPTION_BIT(IMAGE),
        .least_operands = 1,
        .most_operands = 1,
    },
    {
        .name = "pull",
        .usage = "NAME",
        .summary = "Fetch a container image afresh, and print its digest",
        .least_operands = 1,
        .most_operands = 1,
    },
    {
        .name = "build",
        .usage = "[OPTION...] SPEC -o IMAGE\n       cordon build --image NAME [PROGRAM] -o IMAGE",
        .summary = "Build an image, and print its digest",
        .options = OPTION_BIT(OUTPUT) | OPTION_BIT(IMAGE) | SPEC_OPTIONS | OPTION_BIT(LOCKED),
        .least_operands = 1,
        .most_operands = 1,
    },
    {
        .name = "inspect",
        .usage = "[OPTION...] SPEC|IMAGE\n       cordon inspect [OPTION...] --image NAME [PROGRAM]",
        .summary = "Say what a task can do",
        .options = OPTION_BIT(JSON) | OPTION_BIT(IMAGE) | SPEC_OPTIONS,
        .least_operands = 1,
        .most_operands = 1,
    },
    {
        .name = "diff",
        .usage = "[OPTION...] OLD NEW",
        .summary = "Say what NEW may do that OLD may not",
        .options = SPEC_OPTIONS,
        .least_operands = 2,
        .most_operands = 2,
    },
    {
        .name = "verify",
        .usage = "[OPTION...] IMAGE",
        .summary = "Check every byte of an image",
        .options = OPTION_BIT(DIGEST) | OPTION_BIT(SPEC) | SPEC_OPTIONS,
        .least_operands = 1,
        .most_operands = 1,
    },
    {
        .name = "apply",
        .usage = "[OPTION...] IMAGE PLAN",
        .summary = "Send the writes of a plan",
        .options = SPEC_OPTIONS | OPTION_BIT(DIGEST) | OPTION_BIT(PLAN_DIGEST) |
                   OPTION_BIT(RESEND) | OPTION_BIT(DROP) | NETWORK_OPTIONS,
        .least_operands = 2,
        .most_operands = 2,
    },
    {
        .name = "log",
        .usage = "show|verify [OPTION...] FILE",
        .summary = "Read an audit log, or check its chain",
        .options = OPTION_BIT(HEAD) | OPTION_BIT(RECEIPT) | OPTION_BIT(KEY),
        .least_operands = 2,
        .most_operands = 2,
    },
    {
        .name = "keys",
        .usage = "[identity|receipt]",
        .summary = "Print your public keys, as a JWKS",
        .most_operands = 1,
    },
    {
        .name = "check",
        .usage = "[OPTION...] [CLAIM|ATTEMPT...]",
        .summary = "Try to falsify the seven claims",
        .options = OPTION_BIT(JSON),
        .most_operands = SIZE_MAX,
    },
    {
        .name = "doctor",
        .usage = "[OPTION...]",
        .summary = "Diagnose this host",
        .options = OPTION_BIT(REQUIRE_HARDWARE),
    },
    {0},
};

const struct command *command_find(const char *name)
{
    for (const struct command *command = commands; command->name; command++)
        if (strcmp(command->name, name) == 0)
            return command;
    return NULL;
}
