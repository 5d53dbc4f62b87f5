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

static const char *const option_help[OPTION_COUNT] = {
    [OPTION_BIND] = "give a file grant its host path",
    [OPTION_WITHOUT] = "leave a grant out",
    [OPTION_ENV] = "set a variable listed under `params`",
    [OPTION_LIMIT] = "lower a limit, as in time=30s",
    [OPTION_SOURCE] = "let the build read this folder too",
    [OPTION_DIGEST] = "accept only this reviewed image",
    [OPTION_TRUST] = "allow the network grants without review",
    [OPTION_REQUIRE_HARDWARE] = "refuse a KVM that is not VT-x or SVM",
    [OPTION_SECRET] = "a grant's secret: env:VAR, file:PATH or cmd:PROGRAM",
    [OPTION_PROXY] = "connect through this HTTP proxy",
    [OPTION_LOG] = "write the audit log here",
    [OPTION_RESULT] = "write how the task ended, as JSON",
    [OPTION_RECEIPT] = "the signed receipt of the run",
    [OPTION_APPROVER] = "ask this program about each write",
    [OPTION_APPROVAL_TIMEOUT] = "deny a write that waits this long (10m)",
    [OPTION_PLAN] = "record writes here, and send none",
    [OPTION_CONTROL] = "serve the control protocol here",
    [OPTION_WARM] = "start from the program's first wait for input",
    [OPTION_FROM] = "resume a saved checkpoint",
    [OPTION_FROM_DIGEST] = "accept another user's checkpoint",
    [OPTION_TRACE] = "print the guest's system calls on stderr",
    [OPTION_TIMINGS] = "print where the time went, on stderr",
    [OPTION_PLAN_DIGEST] = "approve every write of this reviewed plan",
    [OPTION_RESEND] = "send a failed or unknown write again",
    [OPTION_OUTPUT] = "write the image here; also -o",
    [OPTION_LOCKED] = "fail if a source differs from the lock file",
    [OPTION_SPEC] = "rebuild from this spec, and compare",
    [OPTION_JSON] = "print JSON",
    [OPTION_HEAD] = "the hash that the log must end with",
    [OPTION_KEY] = "check the receipt with these public keys",
    [OPTION_HELP] = "print this help; also -h",
};

const struct command *command_find(const char *name)
{
    if (strcmp(name, run_command.name) == 0)
        return &run_command;
    if (strcmp(name, steps_command.name) == 0)
        return &steps_command;
    for (size_t i = 0; i < ARRAY_COUNT(commands); i++)
        if (strcmp(commands[i].name, name) == 0)
            return &commands[i];
    return NULL;
}

static _Noreturn void exit_with_help(const struct command *command)
{
    printf("Usage: cordon %s %s\n\n%s.\n\nOptions:\n", command->name, command->usage,
           command->summary);
    for (size_t i = 0; i < OPTION_COUNT; i++)
        if (command->options >> i & 1 || i == OPTION_HELP)
            printf("  %s %-*s%s\n", option_syntax[i].name, 24 - (int)strlen(option_syntax[i].name),
                   option_syntax[i].value, option_help[i]);
    exit(fflush(stdout) == 0 ? EXIT_SUCCESS : STATUS_REFUSED);
}

bool command_parse(const struct command *command, char **arguments, struct options *options,
                   struct error *error)
{
    bool valid = options_parse(command, arguments, options, error);
    if (option_value(options, OPTION_HELP))
        exit_with_help(command);
    return valid;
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

const char *option_lookup(const struct options *options, enum option option, const char *name)
{
    const char *pair = pairs_find(options->given[option].items, options->given[option].count, name);
    return pair ? strchr(pair, '=') + 1 : NULL;
}

void options_free(struct options *options)
{
    for (size_t i = 0; i < OPTION_COUNT; i++)
        free(options->given[i].items);
    free(options->operands.items);
    free(options->rest.items);
}
