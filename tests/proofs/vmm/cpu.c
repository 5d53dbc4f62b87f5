/*
 * The state of a vCPU. The guest and a checkpoint choose its values, which only go to KVM.
 *
 * Unwind: 8
 */
#include "tests/proofs/models/error.h"
#include "tests/proofs/models/kvm.h"

#include "vmm/x86_64/cpu.c"

static bool is_listed(uint32_t index)
{
    return index == MSR_STAR || index == MSR_LSTAR || index == MSR_SFMASK ||
           index == MSR_KERNEL_GS_BASE || index == MSR_PAT;
}

static void see_request(unsigned long request, void *argument)
{
    if (request != KVM_SET_MSRS && request != KVM_GET_MSRS)
        return;

    const struct kvm_msrs *header = argument;
    const struct kvm_msr_entry *entries = (const void *)(header + 1);
    for (uint32_t i = 0; i < header->nmsrs; i++)
        CLAIM(is_listed(entries[i].index), "no MSR is named but the five that guests have");
}

/*
 * Every request stays within the state that it is given.
 *
 * Mutant: `.header.nmsrs = CPU_STATE_MSRS}` -> `.header.nmsrs = CPU_STATE_MSRS + 1}`
 */
void prove_state(void)
{
    struct vcpu vcpu = {.run = any_bytes(sizeof(struct kvm_run)), .has_xsave = any_bool()};
    struct boot_cpu start = ANY(struct boot_cpu);
    struct cpu_state state;
    struct error error;

    cpu_set_state(&vcpu, &state, &error);
    cpu_get_state(&vcpu, &state, &error);
    cpu_interrupt(&vcpu);
    cpu_instruction_pointer(&vcpu);
    cpu_boot(&vcpu, &start, &error);

    PROBE("all return");
}
