/* The x86-64 vCPU, as guest/abi/x86_64/boot.h describes it. */
#pragma once

#include "boot/kernel.h"
#include "vmm/vm.h"

/* Sets what does not depend on the guest kernel: CPUID, XCR0 and vm->counter_khz. */
bool cpu_set_up(struct vm *vm, int kvm, struct error *error);

/* Makes the next KVM_RUN start the kernel. */
bool cpu_boot(struct vm *vm, const struct kernel *kernel, uint64_t tree_address,
              struct error *error);

/* Raises the interrupt, or returns false and has KVM exit as soon as the guest can take it. */
bool cpu_interrupt(struct vm *vm);

uint64_t cpu_instruction_pointer(const struct vm *vm);
