/* What a task's options mean. This is the one place where they are looked up. */
#pragma once

#include "cli/options.h"
#include "launcher/task/description.h"

/*
 * The description points into `options`. After a failure it still has every path, so that the
 * refusal can go to the result.
 */
bool describe_task(const struct options *options, struct task_description *description,
                   struct error *error);
