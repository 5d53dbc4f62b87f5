/*
 * Signals to cordon, which are never passed to the program. Until signals_catch they kill cordon,
 * and its children die with it. From then on they arrive through the loop.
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
};

bool signals_catch(struct signals *signals, struct error *error);
