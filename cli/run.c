#include <unistd.h>

#include "cli/options.h"
#include "cli/steps/start.h"

int command_run(const struct options *options)
{
    struct task task;
    struct start start = {0};
    int streams[] = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};
    /* A saved guest knows its stdin as a pipe, and would not edit a terminal's lines. */
    if (task_begin(&task, options) &&
        (option_value(options, OPTION_FROM) || terminal_relay(&task, &streams[0])) &&
        task_spawn_monitor(&task, streams) && task_load(&task) && start_open(&start, &task) &&
        task_open_grants(&task) && start_bind(&start, &task) && task_boot(&task))
        task_wait(&task);
    int status = task_finish(&task);
    start_close(&start, &task);
    return status;
}
