/* cordon-build: the commands that hold no task's authority. Most need libyaml or libarchive. */
#include <string.h>

#include "cli/commands.h"
#include "cli/help.h"
#include "cli/print.h"
#include "image/advice/advise.h"
#include "image/advice/protocol.h"
#include "image/base/helper.h"
#include "image/cache/fill.h"
#include "image/cache/protocol.h"
#include "launcher/steps/warm_cache.h"

static const struct {
    const char *name;
    int (*run)(const struct options *options);
} handlers[] = {
    {"build", command_build}, {"verify", command_verify},   {"init", command_init},
    {"pull", command_pull},   {"inspect", command_inspect}, {"diff", command_diff},
    {"warm", command_warm},   {"doctor", command_doctor},   {"log", command_log},
    {"keys", command_keys},
};

static bool is_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0;
}

static int run_handler(const char *name, const struct options *options)
{
    for (size_t i = 0; i < ARRAY_COUNT(handlers); i++)
        if (strcmp(handlers[i].name, name) == 0)
            return handlers[i].run(options);
    say("run this command as `cordon %s`", name);
    return STATUS_REFUSED;
}

/* It gives the help of every command, even of those that another program runs. */
static int run_command(const char *name, char **arguments)
{
    if (!*name) {
        say("no command was given; see `cordon --help`");
        return STATUS_REFUSED;
    }
    const struct command *command = command_find(name);
    if (!command) {
        say("unknown command \"%s\"; see `cordon --help`", name);
        return STATUS_REFUSED;
    }

    CLEANUP(options_free) struct options options = {0};
    struct error error;
    if (!command_parse(command, arguments, &options, &error))
        return print_refusal(&error);
    return run_handler(name, &options);
}

int main(int argc, char **argv)
{
    const char *name = argc > 1 ? argv[1] : "";

    /* What cordon's own processes ask for. */
    if (strcmp(name, CACHE_FILL_COMMAND) == 0)
        return cache_fill_main(argv + 2);
    if (strcmp(name, BASE_HELPER_COMMAND) == 0)
        return base_helper_main(argv + 2);
    if (strcmp(name, ADVICE_COMMAND) == 0)
        return advise_main(argv + 2);
    if (strcmp(name, WARM_TRIM_COMMAND) == 0)
        return warm_trim_main();

    /* What people do. */
    if (!is_help(name))
        return run_command(name, argv + MIN(argc, 2));
    if (argc < 3 || is_help(argv[2]))
        return help_print_overview();
    return run_command(argv[2], (char *[]){"--help", NULL});
}
