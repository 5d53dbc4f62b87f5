/* The x86-64 vCPU, as guest/abi/x86_64/boot.h describes it. */
#pragma once

#include "boot/kernel.h"
#include "vmm/vm.h"

struct cpu_offer {
    struct kvm_cpuid2 header;
    struct kvm_cpuid_entry2 entries[256]; /* the most that KVM has */
};

/* The features that KVM can give a guest. If it does not say, there are no entries. */
struct cpu_offer cpu_ask_kvm(void);

/* Sets what does not depend on the guest kernel: CPUID, XCR0 and vm->counter_khz. */
bool cpu_set_up(struct vm *vm, const struct cpu_offer *offer, struct error *error);

/* Makes the next KVM_RUN start the kernel. */
bool cpu_boot(struct vm *vm, const struct kernel *kernel, uint64_t tree_address,
              struct error *error);

/* Raises the interrupt, or returns false and has KVM exit as soon as the guest can take it. */
bool cpu_interrupt(struct vm *vm);

uint64_t cpu_instruction_pointer(const struct vm *vm);
