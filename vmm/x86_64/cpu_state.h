/* All of a vCPU that a checkpoint keeps. KVM checks it when it is set. */
#pragma once

#include "base/sha256.h"
#include "vmm/vm.h"

#define CPU_STATE_MSRS 5

struct cpu_state {
    struct kvm_regs regs;
    struct kvm_sregs sregs;
    struct kvm_xcrs xcrs;
    struct kvm_vcpu_events events;
    struct kvm_debugregs debug;
    uint32_t xsave[1024]; /* a struct kvm_xsave, which holds all that XCR0 can turn on here */
    uint64_t msrs[CPU_STATE_MSRS];
};

/* The vCPU must have no exit half done: see machine_quiesce. */
bool cpu_get_state(const struct vm *vm, struct cpu_state *state, struct error *error);
bool cpu_set_state(struct vm *vm, const struct cpu_state *state, struct error *error);

/* Stands for the features of the host's CPU under that backend, which a guest may have come to rely
 * on. */
struct digest cpu_features(const char *backend);
