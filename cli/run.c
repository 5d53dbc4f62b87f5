#include <unistd.h>

#include "cli/commands.h"
#include "cli/task/task.h"

int command_run(const struct options *options)
{
    struct task task;
    int streams[] = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};
    if (task_begin(&task, options) && terminal_relay(&task, &streams[0]) &&
        task_spawn_monitor(&task, streams) && task_load(&task) && task_open_grants(&task) &&
        task_boot(&task))
        task_wait(&task);
    return task_finish(&task);
}
