/* A task that runs straight through, on cordon's own standard streams. */
#pragma once

#include "launcher/task/description.h"

/* Each says its own errors, and returns the exit status. */

int run_task(const struct task_description *description);

/*
 * Reports a task that was refused before it began, in its result too. The client of
 * `cordon steps` is told on stdout.
 */
int run_refuse(const struct task_description *description, const struct error *reason,
               bool to_stdout);
