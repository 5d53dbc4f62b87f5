#include "cli/help.h"

#include <stdlib.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/print.h"

#define HELP_COLUMN 24

static const char *const option_help[OPTION_COUNT] = {
    [OPTION_BIND] = "give a file grant its host path",
    [OPTION_WITHOUT] = "leave a grant out",
    [OPTION_ENV] = "set a variable listed under `params`",
    [OPTION_LIMIT] = "lower a limit, as in time=30s",
    [OPTION_SOURCE] = "let the build read this folder too",
    [OPTION_IMAGE] = "a container image, in place of a spec",
    [OPTION_PULL] = "let the build fetch the spec's base",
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
    [OPTION_SUGGEST] = "write the spec that the run would have needed",
    [OPTION_TRACE] = "print the guest's system calls on stderr",
    [OPTION_TIMINGS] = "print where the time went, on stderr",
    [OPTION_CONTROL_FD] = "the client's socket, for the control protocol",
    [OPTION_FORWARD_SIGNALS] = "pass SIGTERM and its like on to the program",
    [OPTION_PLAN_DIGEST] = "approve every write of this reviewed plan",
    [OPTION_RESEND] = "send a failed or unknown write again",
    [OPTION_DROP] = "give a write up, so that later ones may be sent",
    [OPTION_OUTPUT] = "write the image here; also -o",
    [OPTION_LOCKED] = "fail if a source differs from the lock file",
    [OPTION_SPEC] = "rebuild from this spec, and compare",
    [OPTION_JSON] = "print JSON",
    [OPTION_HEAD] = "the hash that the log must end with",
    [OPTION_KEY] = "check the receipt with these public keys",
    [OPTION_LISTEN] = "listen here (127.0.0.1:8249)",
    [OPTION_STATE] = "keep the key and paused sandboxes here",
    [OPTION_DOMAIN] = "the name that clients reach it by",
    [OPTION_TLS_CERTIFICATE] = "serve HTTPS with this certificate",
    [OPTION_TLS_KEY] = "the key of that certificate",
    [OPTION_PLAIN_HTTP] = "allow HTTP beyond loopback",
    [OPTION_MAX_SANDBOXES] = "run at most this many (1000)",
    [OPTION_MAX_MEMORY] = "bound the sum of their memory limits",
    [OPTION_HELP] = "print this help; also -h",
};

int help_print_command(const struct command *command)
{
    struct buffer out = {0};
    buffer_printf(&out, "Usage: cordon %s %s\n\n%s.\n\nOptions:\n", command->name, command->usage,
                  command->summary);

    uint64_t shown = command->options | OPTION_BIT(HELP);
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        if (!(shown & 1ULL << i))
            continue;
        const struct option_syntax *syntax = &option_syntax[i];
        int width = HELP_COLUMN - (int)strlen(syntax->name);
        buffer_printf(&out, "  %s %-*s%s\n", syntax->name, width, syntax->value, option_help[i]);
    }
    return print_and_free(&out, EXIT_SUCCESS);
}

int help_print_overview(void)
{
    struct buffer out = {0};
    buffer_append_text(&out, "Usage: cordon COMMAND [ARGUMENT...]\n\n"
                             "Runs one untrusted task in one microVM, with only what its spec "
                             "grants.\n\nCommands:\n");
    for (size_t i = 0; commands[i]; i++)
        buffer_printf(&out, "  %-10s%s\n", commands[i]->name, commands[i]->summary);

    buffer_append_text(&out, "\nTry it:  cordon run -- /bin/echo hello\n"
                             "See also `cordon COMMAND --help` and `cordon --version`.\n");
    return print_and_free(&out, EXIT_SUCCESS);
}

bool command_parse(const struct command *command, char **arguments, struct options *options,
                   struct error *error)
{
    bool valid = options_parse(command, arguments, options, error);
    if (option_is_given(options, OPTION_HELP))
        exit(help_print_command(command));
    return valid;
}
