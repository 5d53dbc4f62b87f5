/* Running a machine, one exit at a time. Whatever goes wrong becomes the machine's outcome. */
#pragma once

#include "vmm/machine.h"

/*
 * Runs the first vCPU to its next exit, or sleeps with it. The others run on after it returns.
 * Returns whether a request is waiting.
 */
bool machine_turn(struct machine *machine);

/* Waits with every vCPU stopped. Returns whether a request is waiting. */
bool machine_stand_still(struct machine *machine);

/* Whether the guest has offered a buffer for stdin. */
bool machine_wants_input(struct machine *machine);

/* Whether all its vCPUs also sleep, with nothing due, no input to take and no output left to write.
 */
bool machine_is_idle(struct machine *machine);

/*
 * A kernel looks for news after it writes to the timer, so that is the best place to stop a vCPU:
 * once restored, it reseeds before it does anything else. One that does not get there stops
 * anywhere.
 */
void machine_settle(struct machine *machine);

/* Stops every vCPU between two instructions, until the next turn. */
void machine_quiesce(struct machine *machine);
