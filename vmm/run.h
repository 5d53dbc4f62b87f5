/* Running a machine, one exit at a time. Whatever goes wrong becomes the machine's outcome. */
#pragma once

#include "vmm/machine.h"

/* Makes the timer and signal handlers that machine_turn needs. It comes before the jail. */
bool machine_prepare_to_run(struct machine *machine, struct error *error);

/* Runs the guest to its next exit, or sleeps with it. Returns whether a request is waiting. */
bool machine_turn(struct machine *machine);

/* Waits with the guest stopped, no longer than `until`. Returns whether a request is waiting. */
bool machine_stand_still(struct machine *machine, uint64_t until);

/* Whether the guest has offered a buffer for stdin. */
bool machine_wants_input(struct machine *machine);

/* Whether it also sleeps, with nothing due, no input to take and no output left to write. */
bool machine_is_idle(struct machine *machine);

/* KVM finishes an instruction on the next entry after its exit. This has it do so, and no more. */
void machine_quiesce(struct machine *machine);
