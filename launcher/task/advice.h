/*
 * Telling the operator what a task lacked, and proposing a spec that has it. The guest's hints are
 * only carried here. A jailed process reads them (image/advice/), once the guest has ended.
 */
#pragma once

#include "launcher/files/files.h"
#include "launcher/task/load.h"

struct advice {
    const struct task_description *description;
    const struct loaded_task *loaded;

    int suggestion;  /* the file for the proposal, or -1 */
    json_t *denials; /* with one: an object whose keys are the broker's notices */
};

/* Opens the file for the proposal, if the description asks for one. */
bool advice_open(struct advice *advice, const struct files *files, struct error *error);

void advice_note_denial(struct advice *advice, const char *notice);

/* It does nothing for a task that left no hint, unless a proposal is due. `limit` ended the task,
 * or is NULL. */
bool advice_give(struct advice *advice, const struct buffer *hints, const char *limit,
                 struct error *error);
