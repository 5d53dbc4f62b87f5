/* The x86-64 side of vmm/cpu.h. */
#pragma once

#include <linux/kvm.h>
#include <stdint.h>

#define CPU_INSTRUCTION_POINTER_NAME "rip"

struct cpu_offer {
    struct kvm_cpuid2 header;
    struct kvm_cpuid_entry2 entries[256]; /* the most that KVM has */
};

/* Cuts what KVM offers down to the list in features.c. */
void features_choose(struct cpu_offer *offer);

#define CPU_STATE_MSRS 5

/* It goes into a checkpoint's file as it is. */
struct cpu_state {
    struct kvm_regs regs;
    struct kvm_sregs sregs;
    struct kvm_xcrs xcrs;
    struct kvm_vcpu_events events;
    struct kvm_debugregs debug;
    uint32_t xsave[1024]; /* a struct kvm_xsave, which holds all that XCR0 can turn on here */
    uint64_t msrs[CPU_STATE_MSRS];
};
