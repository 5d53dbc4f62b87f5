/* What the probe can do that only an x86-64 CPU has. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

struct registers {
    uint32_t eax, ebx, ecx, edx;
};

/* Each is one privileged operation in start.S. `set_cr4_bits` sets those of eax. */
extern const char do_cpuid[], do_rdmsr[], do_wrmsr[], do_vmcall[], do_vmmcall[], set_cr4_bits[];

/* Runs one of them with these registers, which it updates. False if it faulted. */
bool try_in_ring_0(const char *code, struct registers *registers);

#pragma GCC visibility pop
