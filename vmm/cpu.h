/*
 * The guest's processor. This is all that the rest of the monitor knows of an architecture.
 *
 * The architecture's own header supplies:
 *
 *   struct cpu_offer              the features that KVM can give a guest, as plain data
 *   struct cpu_state              all of a vCPU that a checkpoint keeps, as plain data
 *   CPU_INSTRUCTION_POINTER_NAME  for messages
 */
#pragma once

#include "base/sha256.h"
#include "guest/abi/boot.h"
#include "vmm/vm.h"

#if defined(__x86_64__)
#include "vmm/x86_64/cpu.h"
#else
#error "the monitor has no support for this architecture"
#endif

bool cpu_ask_kvm(int kvm, struct cpu_offer *offer, struct error *error);

/* Turns off the parts of KVM that no guest may reach. It comes before any vCPU is made. */
bool cpu_restrict_vm(const struct vm *vm, struct error *error);

/* Cuts the offer down to the features that guests get, sets those, and finds its counter_khz. */
bool cpu_set_up(struct vcpu *vcpu, struct cpu_offer *offer, struct error *error);

/* Makes the next KVM_RUN start the kernel, as guest/abi/boot.h describes. */
bool cpu_boot(struct vcpu *vcpu, const struct boot_cpu *start, struct error *error);

/* Raises the interrupt, or returns false and has KVM exit as soon as the guest can take it. */
bool cpu_interrupt(struct vcpu *vcpu);

uint64_t cpu_instruction_pointer(const struct vcpu *vcpu);

/* The vCPU must have no exit half done: see machine_quiesce. KVM checks a state that is set. */
bool cpu_get_state(const struct vcpu *vcpu, struct cpu_state *state, struct error *error);
bool cpu_set_state(struct vcpu *vcpu, const struct cpu_state *state, struct error *error);

/*
 * Stands for the features of the host's CPU under that backend, which a guest may have come to rely
 * on. Checkpoints store it, so the way in which it is computed is a part of their format.
 */
struct digest cpu_features(const char *backend);
