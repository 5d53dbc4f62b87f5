/* The monitor's side of monitor_ask. */
#pragma once

#include "vmm/checkpoint/history.h"
#include "vmm/protocol.h"

enum stepping_state {
    STEPPING_OFF, /* the guest runs to its end, and that is final */
    STEPPING_PAUSED,
    STEPPING_RUNS,            /* until it ends, or the launcher asks something */
    STEPPING_RUNS_UNTIL_IDLE, /* the same, or until it waits for input */
};

/* {0} for a task that just runs. */
struct stepping {
    enum stepping_state state;
    struct history history;
};

/* Leaves the guest paused, with no step kept yet. */
bool stepping_begin(struct stepping *stepping, struct machine *machine, bool lasting,
                    struct error *error);

/* Pauses the guest if that is due, and tells the launcher. Ask before each turn. */
bool stepping_is_paused(struct stepping *stepping, struct machine *machine);

/* Closes `fd`, unless it is -1. */
void stepping_answer(struct stepping *stepping, struct machine *machine,
                     enum monitor_question question, uint64_t step, int fd);
