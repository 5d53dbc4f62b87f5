#include "vmm/x86_64/cpu_state.h"

#include <cpuid.h>
#include <string.h>
#include <sys/ioctl.h>

#include "vmm/x86_64/registers.h"

/* In the order in which they are set. */
static const struct {
    unsigned long get, set;
    size_t offset;
} parts[] = {
    {KVM_GET_SREGS, KVM_SET_SREGS, offsetof(struct cpu_state, sregs)},
    {KVM_GET_REGS, KVM_SET_REGS, offsetof(struct cpu_state, regs)},
    {KVM_GET_XCRS, KVM_SET_XCRS, offsetof(struct cpu_state, xcrs)},
    {KVM_GET_XSAVE, KVM_SET_XSAVE, offsetof(struct cpu_state, xsave)},
    {KVM_GET_DEBUGREGS, KVM_SET_DEBUGREGS, offsetof(struct cpu_state, debug)},
    {KVM_GET_VCPU_EVENTS, KVM_SET_VCPU_EVENTS, offsetof(struct cpu_state, events)},
};

/* EFER and the FS and GS bases are among the sregs. The cycle counter is left to run on. */
static const uint32_t msr_indices[CPU_STATE_MSRS] = {MSR_STAR, MSR_LSTAR, MSR_SFMASK,
                                                     MSR_KERNEL_GS_BASE, MSR_PAT};

static bool exchange(const struct vm *vm, struct cpu_state *state, bool setting)
{
    for (size_t i = 0; i < ARRAY_COUNT(parts); i++)
        if (ioctl(vm->vcpu, setting ? parts[i].set : parts[i].get, (char *)state + parts[i].offset))
            return false;
    struct {
        struct kvm_msrs header;
        struct kvm_msr_entry entries[CPU_STATE_MSRS];
    } msrs = {.header.nmsrs = CPU_STATE_MSRS};
    for (size_t i = 0; i < CPU_STATE_MSRS; i++)
        msrs.entries[i] = (struct kvm_msr_entry){.index = msr_indices[i], .data = state->msrs[i]};
    bool whole = ioctl(vm->vcpu, setting ? KVM_SET_MSRS : KVM_GET_MSRS, &msrs) == CPU_STATE_MSRS;
    for (size_t i = 0; i < CPU_STATE_MSRS; i++)
        state->msrs[i] = msrs.entries[i].data;
    return whole;
}

bool cpu_get_state(const struct vm *vm, struct cpu_state *state, struct error *error)
{
    return exchange(vm, state, false) || fail_errno(error, "KVM cannot save the guest's CPU");
}

bool cpu_set_state(struct vm *vm, const struct cpu_state *state, struct error *error)
{
    struct cpu_state copy = *state;
    vm->run->ready_for_interrupt_injection = 0; /* that was said of the old state */
    return exchange(vm, &copy, true) || fail_errno(error, "KVM refuses the checkpoint's CPU state");
}

struct digest cpu_features(const char *backend)
{
    static const uint32_t leaves[] = {CPUID_FEATURES, CPUID_MORE_FEATURES, CPUID_XSAVE,
                                      CPUID_EXTENDED_FEATURES};
    uint32_t words[ARRAY_COUNT(leaves) + 1][4] = {0};
    memcpy(words[ARRAY_COUNT(leaves)], backend, strnlen(backend, sizeof words[0]));
    for (size_t i = 0; i < ARRAY_COUNT(leaves); i++)
        __cpuid_count(leaves[i], 0, words[i][0], words[i][1], words[i][2], words[i][3]);
    /* The model, the core's own number, and the mitigations that microcode adds are no features. */
    words[0][0] = words[0][1] = words[1][3] = words[3][0] = 0;
    return sha256_of(words, sizeof words);
}
