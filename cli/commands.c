#include "cli/commands.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/status.h"

#define NETWORK_OPTIONS                                                                            \
    (OPTION_BIT(TRUST) | OPTION_BIT(SECRET) | OPTION_BIT(PROXY) | OPTION_BIT(LOG) |                \
     OPTION_BIT(APPROVER) | OPTION_BIT(APPROVAL_TIMEOUT))
#define TASK_OPTIONS                                                                               \
    (OPTION_BIT(ENV) | OPTION_BIT(LIMIT) | OPTION_BIT(SOURCE) | OPTION_BIT(DIGEST) |               \
     OPTION_BIT(REQUIRE_HARDWARE) | OPTION_BIT(RESULT) | OPTION_BIT(TRACE) | OPTION_BIT(BIND) |    \
     OPTION_BIT(WARM) | OPTION_BIT(FROM) | OPTION_BIT(FROM_DIGEST) | OPTION_BIT(WITHOUT) |         \
     OPTION_BIT(RECEIPT) | OPTION_BIT(CONTROL) | OPTION_BIT(PLAN) | NETWORK_OPTIONS)

static const struct command commands[] = {
    {"run", "[OPTION...] SPEC|IMAGE [-- ARG...]\n       cordon run [OPTION...] -- PROGRAM [ARG...]",
     "Run a task in a fresh microVM", TASK_OPTIONS | OPTION_BIT(TIMINGS), 0, 1, true},
    {"steps", "[OPTION...] SPEC|IMAGE [-- ARG...]", "Run a task in steps that can be rolled back",
     TASK_OPTIONS, 1, 1, true},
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
    {"check", "[OPTION...]", "Try to falsify the seven claims", OPTION_BIT(JSON), 0, 0, false},
    {"doctor", "[OPTION...]", "Diagnose this host", OPTION_BIT(REQUIRE_HARDWARE), 0, 0, false},
};

const struct command *command_find(const char *name)
{
    for (size_t i = 0; i < ARRAY_COUNT(commands); i++)
        if (strcmp(commands[i].name, name) == 0)
            return &commands[i];
    return NULL;
}

void commands_print_help(void)
{
    puts("Usage: cordon COMMAND [ARGUMENT...]\n\n"
         "Runs one untrusted task in one microVM, with only what its spec grants.\n\nCommands:");
    for (size_t i = 0; i < ARRAY_COUNT(commands); i++)
        printf("  %-10s%s\n", commands[i].name, commands[i].summary);
    puts("\nTry it:  cordon run -- /bin/echo hello\n"
         "See also `cordon COMMAND --help` and `cordon --version`.");
}

static _Noreturn void exit_with_help(const struct command *command)
{
    struct buffer list = {0};
    options_describe(&list, command->options | OPTION_BIT(HELP));
    printf("Usage: cordon %s %s\n\n%s.\n\nOptions:\n%s", command->name, command->usage,
           command->summary, list.data);
    exit(fflush(stdout) == 0 ? EXIT_SUCCESS : STATUS_REFUSED);
}

static bool check_operands(const struct command *command, struct options *options,
                           struct error *error)
{
    if (!command->takes_rest)
        for (size_t i = 0; i < options->rest.count; i++)
            words_add(&options->operands, options->rest.items[i]);
    const struct words *operands = &options->operands;
    if (operands->count > command->most_operands)
        return fail(error, "unexpected argument \"%s\"%s", operands->items[command->most_operands],
                    command->takes_rest ? " (a program's own arguments go after --)" : "");
    if (operands->count < command->least_operands)
        return fail(error, "%s takes %s", command->name, command->usage);
    if (command->takes_rest && !operands->count && !options->rest.count)
        return fail(error, "%s needs a spec, an image, or -- and a program", command->name);
    return true;
}

bool command_parse(const struct command *command, char **arguments, struct options *options,
                   struct error *error)
{
    bool valid = options_parse(options, arguments, command->options | OPTION_BIT(HELP), error);
    if (option_value(options, OPTION_HELP))
        exit_with_help(command);
    return (valid && check_operands(command, options, error)) ||
           fail(error, "%s; see `cordon %s --help`", error->text, command->name);
}
