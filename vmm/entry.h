/* One visit of a vCPU to the guest. Only the vCPU's own thread may call these. */
#pragma once

#include "vmm/machine.h"

/* Raises the interrupt if it is due, runs the guest until it exits or `deadline`, and serves it. */
void entry_run(struct processor *cpu, uint64_t deadline, uint64_t now);

/* KVM finishes an instruction on the next entry after its exit. This has it do so, and no more. */
void entry_finish_instruction(struct processor *cpu);

/* Adds the place to the reason for a new crash. The devices that report one do not know the CPU. */
void entry_locate_crash(struct processor *cpu);
