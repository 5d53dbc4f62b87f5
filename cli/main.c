/* cordon: the launcher, and under other names the monitor and the helper that unpacks outputs. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/process.h"
#include "base/status.h"
#include "cli/commands.h"
#include "cli/files/files.h"
#include "cli/task/result.h"
#include "vmm/monitor.h"

#define VERSION "0.1.0"

/* The other commands run no guest, and are cordon-build's. */
static const struct {
    const char *name;
    int (*run)(const struct options *options);
} built_in[] = {
    {"run", command_run},
    {"steps", command_steps},
};

/* Otherwise the next file to be opened, perhaps the log, would become one of the task's streams. */
static bool fill_closed_streams(void)
{
    struct pollfd streams[] = {{.fd = STDIN_FILENO}, {.fd = STDOUT_FILENO}, {.fd = STDERR_FILENO}};
    if (poll(streams, ARRAY_COUNT(streams), 0) < 0)
        return false;
    for (size_t i = 0; i < ARRAY_COUNT(streams); i++)
        if (streams[i].revents & POLLNVAL && open("/dev/null", O_RDWR) != streams[i].fd)
            return false;
    return true;
}

/* One system call, where jansson would make three on /dev/urandom. */
static void seed_json(void)
{
    uint32_t seed;
    if (getrandom(&seed, sizeof seed, GRND_NONBLOCK) == sizeof seed)
        json_object_seed(seed);
}

static int finish_printing(void)
{
    if (fflush(stdout) == 0)
        return 0;
    say("cannot write to stdout: %s", strerror(errno));
    return STATUS_REFUSED;
}

static int hand_to(const char *helper, char **argv)
{
    struct error error;
    const char *path = process_find_helper(helper, &error);
    if (path) {
        execv(path, argv);
        error_set(&error, true, "cannot start %s", path);
    }
    say("%s", error.text);
    return STATUS_REFUSED;
}

static int dispatch(char **argv)
{
    if (strcmp(argv[1], "mcp") == 0)
        return hand_to("cordon-mcp", argv); /* which has options of its own */
    const struct command *command = command_find(argv[1]);
    if (!command) {
        say("unknown command \"%s\"; see `cordon --help`", argv[1]);
        return STATUS_REFUSED;
    }
    struct options options;
    struct error error;
    if (!command_parse(command, argv + 2, &options, &error))
        return result_refuse_usage(&options, &error);
    for (size_t i = 0; i < ARRAY_COUNT(built_in); i++)
        if (strcmp(built_in[i].name, command->name) == 0)
            return built_in[i].run(&options);
    return hand_to(strcmp(command->name, "check") == 0 ? "cordon-check" : "cordon-build", argv);
}

int main(int argc, char **argv)
{
    if (argc > 0 && strcmp(argv[0], MONITOR_NAME) == 0)
        return monitor_main();
    if (argc > 0 && strcmp(argv[0], FILES_HELPER_NAME) == 0)
        return files_helper_main(argc, argv);
    if (!fill_closed_streams())
        return STATUS_REFUSED;
    seed_json();
    signal(SIGCHLD, SIG_DFL); /* if it were ignored, children's statuses would be lost */

    if (argc < 2) {
        say("no command was given; see `cordon --help`");
        return STATUS_REFUSED;
    }
    if (strcmp(argv[1], "--version") == 0) {
        puts("cordon " VERSION);
        return finish_printing();
    }
    if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help")) {
        if (argc > 2)
            return dispatch((char *[]){argv[0], argv[2], "--help", NULL});
        commands_print_help();
        return finish_printing();
    }
    return dispatch(argv);
}
