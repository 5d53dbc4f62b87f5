/*
 * cordon: the launcher, and under other names the monitor and the helper that unpacks outputs. It
 * carries out the commands that start a task, and executes another program for each of the rest.
 */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/process.h"
#include "cli/commands.h"
#include "cli/describe.h"
#include "cli/task_syntax.h"
#include "launcher/files/download.h"
#include "launcher/files/helper.h"
#include "launcher/task/run.h"
#include "vmm/monitor.h"

#define VERSION "0.1.0"

#define DEFAULT_PROGRAM "cordon-build"

/* The commands that this program carries out. */
static const struct handler {
    const struct command *syntax;
    int (*run)(const struct options *options);
} handlers[] = {
    {&run_syntax, command_run},
    {&steps_syntax, command_steps},
    {&live_syntax, command_live},
    {&apply_syntax, command_apply},
};

/* The program beside this one that carries out any other command. */
static const char *program_for(const char *command)
{
    if (strcmp(command, "check") == 0)
        return "cordon-check";
    if (strcmp(command, "mcp") == 0)
        return "cordon-mcp";
    if (strcmp(command, "serve") == 0)
        return "cordon-serve";
    return DEFAULT_PROGRAM;
}

/* Returns only if it fails. */
static int hand_to(const char *program, char **argv)
{
    struct error error;
    CLEANUP(free_text) char *path = process_find_helper(program, &error);
    if (path) {
        monitor_discard();
        execv(path, argv);
        error_set(&error, true, "cannot start %s", path);
    }

    say("%s", error.text);
    return STATUS_REFUSED;
}

static int refuse_usage(const struct options *options, const struct error *reason)
{
    struct task_description description;
    struct error unused;
    describe_task(options, &description, &unused);

    /* In `cordon run --result task.yaml` the file is surely no place for a result. */
    if (!description.image.path && !description.image.container && !description.image.program)
        description.records.result = NULL;
    return run_refuse(&description, reason, false);
}

static int run_here(const struct handler *handler, char **argv)
{
    struct error error;

    /* The monitor is a copy of this process, so nothing is read, parsed or drawn before this. */
    if (handler->syntax != &apply_syntax)
        monitor_start(argv, &error); /* if it fails, monitor_boot tries again and says why */
    atexit(monitor_discard);

    /* One system call, where jansson would make three on /dev/urandom. */
    uint32_t seed;
    random_fill(&seed, sizeof seed);
    json_object_seed(seed);

    struct options options;
    bool valid = options_parse(handler->syntax, argv + 2, &options, &error);

    if (option_is_given(&options, OPTION_HELP))
        return hand_to(DEFAULT_PROGRAM, argv);
    if (!valid)
        return refuse_usage(&options, &error);
    return handler->run(&options);
}

static bool prepare_process(void)
{
    /* Otherwise the next file to be opened, perhaps the log, would become a closed stream. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        bool is_closed = fcntl(fd, F_GETFD) < 0;
        if (is_closed && open("/dev/null", O_RDWR) != fd)
            return false;
    }

    /* If it were ignored, children's statuses would be lost. */
    signal(SIGCHLD, SIG_DFL);
    return true;
}

static int print_version(void)
{
    static const char line[] = "cordon " VERSION "\n";

    if (!write_all(STDOUT_FILENO, line, strlen(line))) {
        say("cannot write to stdout: %s", strerror(errno));
        return STATUS_REFUSED;
    }
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    if (argc < 1)
        return STATUS_REFUSED;
    if (strcmp(argv[0], MONITOR_NAME) == 0)
        return monitor_main();
    if (strcmp(argv[0], FILES_HELPER_NAME) == 0)
        return files_helper_main(argc, argv);
    if (strcmp(argv[0], DOWNLOAD_NAME) == 0)
        return download_main(argc, argv);

    if (!prepare_process())
        return STATUS_REFUSED;

    const char *name = argv[1] ?: "";
    if (strcmp(name, "--version") == 0)
        return print_version();

    for (size_t i = 0; i < ARRAY_COUNT(handlers); i++) {
        if (strcmp(handlers[i].syntax->name, name) == 0)
            return run_here(&handlers[i], argv);
    }
    return hand_to(program_for(name), argv);
}
