/*
 * Signals to cordon. Until signals_catch they kill cordon, and its children die with it. From then
 * on they arrive through the loop, and most end the task.
 */
#pragma once

#include "launcher/task/life.h"
#include "launcher/task/terminal.h"

struct signals {
    struct life *life;
    struct terminal *terminal;

    struct watch watch;
    uint64_t first_came_at; /* of those that end the task; or 0 */
    bool came_again;        /* the user will not wait for the task's files */

    int for_guest, to_guest; /* the ends of a pipe if they are forwarded, or else -1 */
};

/* With `forward`, those that a process sends go to the program, which decides what they mean. */
bool signals_catch(struct signals *signals, bool forward, struct error *error);
