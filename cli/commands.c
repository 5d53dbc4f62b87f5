#include "cli/commands.h"

#include <string.h>

#include "cli/task_syntax.h"

/* Of `serve`: its own, and those that it gives to each sandbox. */
#define SERVER_OPTIONS                                                                             \
    (OPTION_BIT(LISTEN) | OPTION_BIT(STATE) | OPTION_BIT(DOMAIN) | OPTION_BIT(TLS_CERTIFICATE) |   \
     OPTION_BIT(TLS_KEY) | OPTION_BIT(PLAIN_HTTP) | OPTION_BIT(MAX_SANDBOXES) |                    \
     OPTION_BIT(MAX_MEMORY))
#define SANDBOX_OPTIONS                                                                            \
    (OPTION_BIT(BIND) | OPTION_BIT(WITHOUT) | OPTION_BIT(ENV) | OPTION_BIT(LIMIT) |                \
     OPTION_BIT(REQUIRE_HARDWARE) | (NETWORK_OPTIONS & ~OPTION_BIT(LOG)))

const struct command *const commands[] = {
    &run_syntax,
    &steps_syntax,
    &live_syntax,
    &(const struct command){
        .name = "mcp",
        .usage = TASK_USAGE,
        .summary = "Serve the sandbox to an MCP client",
        .options = TASK_OPTIONS & ~OPTION_BIT(RESULT),
        .least_operands = 1,
        .most_operands = 1,
        .takes_rest = true,
    },
    &(const struct command){
        .name = "serve",
        .usage = "[OPTION...] [[NAME=]SPEC|IMAGE...]",
        .summary = "Serve sandboxes to programs written for E2B",
        .options = SERVER_OPTIONS | SANDBOX_OPTIONS | SPEC_OPTIONS | OPTION_BIT(IMAGE),
        .most_operands = SIZE_MAX,
    },
    &(const struct command){
        .name = "warm",
        .usage = "list|prune",
        .summary = "List or remove warm starts",
        .least_operands = 1,
        .most_operands = 1,
    },
    &(const struct command){
        .name = "init",
        .usage = "PROGRAM\n       cordon init --image NAME [PROGRAM]",
        .summary = "Print a starter spec for a program or a container image",
        .options = OPTION_BIT(IMAGE),
        .least_operands = 1,
        .most_operands = 1,
    },
    &(const struct command){
        .name = "pull",
        .usage = "NAME",
        .summary = "Fetch a container image afresh, and print its digest",
        .least_operands = 1,
        .most_operands = 1,
    },
    &(const struct command){
        .name = "build",
        .usage = "[OPTION...] SPEC -o IMAGE\n       cordon build --image NAME [PROGRAM] -o IMAGE",
        .summary = "Build an image, and print its digest",
        .options = OPTION_BIT(OUTPUT) | OPTION_BIT(IMAGE) | SPEC_OPTIONS | OPTION_BIT(LOCKED),
        .least_operands = 1,
        .most_operands = 1,
    },
    &(const struct command){
        .name = "inspect",
        .usage = "[OPTION...] SPEC|IMAGE\n       cordon inspect [OPTION...] --image NAME [PROGRAM]",
        .summary = "Say what a task can do",
        .options = OPTION_BIT(JSON) | OPTION_BIT(IMAGE) | SPEC_OPTIONS,
        .least_operands = 1,
        .most_operands = 1,
    },
    &(const struct command){
        .name = "diff",
        .usage = "[OPTION...] OLD NEW",
        .summary = "Say what NEW may do that OLD may not",
        .options = SPEC_OPTIONS,
        .least_operands = 2,
        .most_operands = 2,
    },
    &(const struct command){
        .name = "verify",
        .usage = "[OPTION...] IMAGE",
        .summary = "Check every byte of an image",
        .options = OPTION_BIT(DIGEST) | OPTION_BIT(SPEC) | SPEC_OPTIONS,
        .least_operands = 1,
        .most_operands = 1,
    },
    &apply_syntax,
    &(const struct command){
        .name = "log",
        .usage = "show|verify [OPTION...] FILE",
        .summary = "Read an audit log, or check its chain",
        .options = OPTION_BIT(HEAD) | OPTION_BIT(RECEIPT) | OPTION_BIT(KEY),
        .least_operands = 2,
        .most_operands = 2,
    },
    &(const struct command){
        .name = "keys",
        .usage = "[identity|receipt]",
        .summary = "Print your public keys, as a JWKS",
        .most_operands = 1,
    },
    &(const struct command){
        .name = "check",
        .usage = "[OPTION...] [CLAIM|ATTEMPT...]",
        .summary = "Try to falsify the seven claims",
        .options = OPTION_BIT(JSON),
        .most_operands = SIZE_MAX,
    },
    &(const struct command){
        .name = "doctor",
        .usage = "[OPTION...]",
        .summary = "Diagnose this host",
        .options = OPTION_BIT(REQUIRE_HARDWARE),
    },
    NULL,
};

const struct command *command_find(const char *name)
{
    for (size_t i = 0; commands[i]; i++)
        if (strcmp(commands[i]->name, name) == 0)
            return commands[i];
    return NULL;
}
