/*
 * The secrets of a task's grants, from their sources to the broker. A value goes nowhere else: not
 * to the guest, a log, a message, a core file or a child's environment.
 */
#pragma once

#include "launcher/task/helper.h"
#include "launcher/task/load.h"

struct secrets {
    struct life *life;
    struct broker_link *broker;

    struct secret *first;
};

/* Matches sources to grants, reads variables and files, and drops the variables. May block. */
bool secrets_open(struct secrets *secrets, const struct words *pairs,
                  const struct loaded_task *loaded, struct error *error);

/*
 * Sends what was read, runs the programs, and turns the loop until each has given its first value.
 * A program whose value expires is run again in time. Returns whether the task goes on.
 */
bool secrets_start(struct secrets *secrets);
void secrets_stop(struct secrets *secrets);
