/*
 * A task in steps (docs/steps.md). The control protocol is on cordon's stdin and stdout, and the
 * guest runs only during a step.
 */
#pragma once

#include "launcher/task/description.h"

/* It says its own errors, and returns the exit status. */
int steps_run(const struct task_description *description);
