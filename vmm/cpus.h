/* The vCPUs after the first: making them, starting them, and stopping them all at once. */
#pragma once

#include "vmm/machine.h"

/* Gives a vCPU its place in KVM and its thread, unless it has them. */
bool cpus_make(struct machine *machine, unsigned number, struct error *error);

/* Carries out a start that the bus has accepted, or else ends the task. */
bool cpus_start(struct machine *machine, const struct boot_cpu *start);

/*
 * For the first thread. Once cpus_stop returns, no other vCPU is in the guest or has an instruction
 * half done, and so it stays until cpus_let_run.
 */
void cpus_stop(struct machine *machine);
void cpus_let_run(struct machine *machine);
