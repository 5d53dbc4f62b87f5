#include <unistd.h>

#include "launcher/steps/start.h"

int command_run(const struct options *options)
{
    struct task task;
    struct start start = {.task = &task};
    int streams[] = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};
    /* A saved guest knows its stdin as a pipe, and would not edit a terminal's lines. */
    if (task_begin(&task, options) &&
        (option_value(options, OPTION_FROM) || terminal_relay(&task, &streams[0])) &&
        start_task(&start, streams))
        while (task_turn(&task))
            continue;
    return start_finish(&start);
}
