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
};

bool signals_catch(struct signals *signals, struct error *error);
