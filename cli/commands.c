#include "cli/commands.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NETWORK_OPTIONS                                                                            \
    (OPTION_BIT(TRUST) | OPTION_BIT(SECRET) | OPTION_BIT(PROXY) | OPTION_BIT(LOG) |                \
     OPTION_BIT(APPROVER) | OPTION_BIT(APPROVAL_TIMEOUT))

static const struct command commands[] = {
    {"mcp", "[OPTION...] SPEC|IMAGE [-- ARG...]", "Serve the sandbox to an MCP client",
     (OPTION_BIT(TIMINGS) - 1) & ~OPTION_BIT(RESULT), 1, 1, true},
    {"warm", "list|prune", "List or remove warm starts", 0, 1, 1, false},
    {"init", "PROGRAM", "Print a starter spec for a program", 0, 1, 1, false},
    {"build", "[OPTION...] SPEC -o IMAGE", "Build an image, and print its digest",
     OPTION_BIT(OUTPUT) | OPTION_BIT(SOURCE) | OPTION_BIT(LOCKED), 1, 1, false},
    {"inspect", "[OPTION...] SPEC|IMAGE", "Say what a task can do",
     OPTION_BIT(JSON) | OPTION_BIT(SOURCE), 1, 1, false},
    {"diff", "[OPTION...] OLD NEW", "Say what NEW may do that OLD may not", OPTION_BIT(SOURCE), 2,
     2, false},
    {"verify", "[OPTION...] IMAGE", "Check every byte of an image",
     OPTION_BIT(DIGEST) | OPTION_BIT(SPEC) | OPTION_BIT(SOURCE), 1, 1, false},
    {"apply", "[OPTION...] IMAGE PLAN", "Send the writes of a plan",
     OPTION_BIT(SOURCE) | OPTION_BIT(DIGEST) | OPTION_BIT(PLAN_DIGEST) | OPTION_BIT(RESEND) |
         NETWORK_OPTIONS,
     2, 2, false},
    {"log", "show|verify [OPTION...] FILE", "Read an audit log, or check its chain",
     OPTION_BIT(HEAD) | OPTION_BIT(RECEIPT) | OPTION_BIT(KEY), 2, 2, false},
    {"keys", "[identity|receipt]", "Print your public keys, as a JWKS", 0, 0, 1, false},
    {"check", "[OPTION...] [CLAIM|ATTEMPT...]", "Try to falsify the seven claims", OPTION_BIT(JSON),
     0, SIZE_MAX, false},
    {"doctor", "[OPTION...]", "Diagnose this host", OPTION_BIT(REQUIRE_HARDWARE), 0, 0, false},
};

const struct command *command_find(const char *name)
{
    for (size_t i = 0; i < ARRAY_COUNT(commands); i++)
        if (strcmp(commands[i].name, name) == 0)
            return &commands[i];
    return NULL;
}

static void print_summary(const struct command *command)
{
    printf("  %-10s%s\n", command->name, command->summary);
}

void commands_print_help(void)
{
    puts("Usage: cordon COMMAND [ARGUMENT...]\n\n"
         "Runs one untrusted task in one microVM, with only what its spec grants.\n\nCommands:");
    print_summary(&run_command);
    print_summary(&steps_command);
    for (size_t i = 0; i < ARRAY_COUNT(commands); i++)
        print_summary(&commands[i]);
    puts("\nTry it:  cordon run -- /bin/echo hello\n"
         "See also `cordon COMMAND --help` and `cordon --version`.");
}

void options_free(struct options *options)
{
    for (size_t i = 0; i < OPTION_COUNT; i++)
        free(options->given[i].items);
    free(options->operands.items);
    free(options->rest.items);
}
