#include "launcher/task/run.h"

#include <unistd.h>

#include "launcher/task/task.h"

static bool start(struct task *task, const struct task_description *description,
                  struct error *error)
{
    if (!task_begin(task, description, error))
        return false;

    /* A saved guest knows its stdin as a pipe, and would not edit a terminal's lines. */
    int streams[] = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};
    bool is_resumed = description->start.checkpoint != NULL;
    if (!is_resumed && !terminal_relay(&task->terminal, &streams[STDIN_FILENO], error))
        return false;

    return task_start(task, streams, error);
}

int run_task(const struct task_description *description)
{
    struct task task;
    struct error error = {""};
    if (start(&task, description, &error))
        while (life_turn(&task.life))
            continue;
    return task_finish(&task, &error);
}

int run_refuse(const struct task_description *description, const struct error *reason,
               bool to_stdout)
{
    struct task task;
    struct error unused; /* if the result cannot be written, the first reason still matters more */
    task_begin(&task, description, &unused);
    if (to_stdout)
        control_add_client(&task.control, STDIN_FILENO, STDOUT_FILENO);
    return task_finish(&task, reason);
}
