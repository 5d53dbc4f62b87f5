/* The monitor's side of monitor_ask. */
#pragma once

#include "vmm/checkpoint/history.h"
#include "vmm/protocol.h"

/* {0} for a task that just runs. */
struct stepping {
    enum {
        STEPPING_OFF,
        STEPPING_PAUSED,
        STEPPING_RUNS,
        STEPPING_RUNS_UNTIL_IDLE
    } state;
    struct history history;
};

bool stepping_begin(struct stepping *stepping, struct machine *machine, struct error *error);

/* Pauses the guest if that is due, and tells the launcher. Ask before each turn. */
bool stepping_is_paused(struct stepping *stepping, struct machine *machine);

/* Closes `fd`, unless it is -1. */
void stepping_answer(struct stepping *stepping, struct machine *machine,
                     const struct question_message *asked, int fd);
