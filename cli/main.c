/* cordon: the launcher, and under other names the monitor and the helper that unpacks outputs. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/process.h"
#include "cli/options.h"
#include "launcher/files/files.h"
#include "launcher/task/task.h"
#include "vmm/monitor.h"

#define VERSION "0.1.0"

static int hand_to(const char *helper, char **argv)
{
    struct error error;
    const char *path = process_find_helper(helper, &error);
    if (path && execv(path, argv) != 0)
        error_set(&error, true, "cannot start %s", path);
    say("%s", error.text);
    return STATUS_REFUSED;
}

static int run_here(const struct command *command, int (*run)(const struct options *options),
                    char **argv)
{
    struct options options;
    struct error error;
    bool valid = options_parse(command, argv + 2, &options, &error);
    if (option_value(&options, OPTION_HELP))
        return hand_to("cordon-build", argv);
    return valid ? run(&options) : result_refuse_usage(&options, &error);
}

int main(int argc, char **argv)
{
    if (argc < 1)
        return STATUS_REFUSED;
    if (strcmp(argv[0], MONITOR_NAME) == 0)
        return monitor_main();
    if (strcmp(argv[0], FILES_HELPER_NAME) == 0)
        return files_helper_main(argc, argv);
    /* Otherwise the next file to be opened, perhaps the log, would become a closed stream. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return STATUS_REFUSED;
    uint32_t seed; /* one system call, where jansson would make three on /dev/urandom */
    random_fill(&seed, sizeof seed);
    json_object_seed(seed);
    signal(SIGCHLD, SIG_DFL); /* if it were ignored, children's statuses would be lost */

    const char *name = argv[1] ?: "";
    if (strcmp(name, "run") == 0)
        return run_here(&run_command, command_run, argv);
    if (strcmp(name, "steps") == 0)
        return run_here(&steps_command, command_steps, argv);
    if (strcmp(name, "check") == 0)
        return hand_to("cordon-check", argv);
    if (strcmp(name, "--version") != 0)
        return hand_to(strcmp(name, "mcp") == 0 ? "cordon-mcp" : "cordon-build", argv);
    if (puts("cordon " VERSION) >= 0 && fflush(stdout) == 0)
        return 0;
    say("cannot write to stdout: %s", strerror(errno));
    return STATUS_REFUSED;
}
