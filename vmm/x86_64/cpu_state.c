/* Saving and restoring an x86-64 vCPU. */
#include <cpuid.h>
#include <string.h>
#include <sys/ioctl.h>

#include "vmm/cpu.h"
#include "vmm/x86_64/registers.h"

/* The parts that have a pair of requests to themselves, in the order in which they are set. */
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

/*
 * A checkpoint holds only the values, so it cannot name another MSR. EFER and the FS and GS bases
 * are among the sregs. The cycle counter is left to run on.
 */
static const uint32_t msr_indices[CPU_STATE_MSRS] = {MSR_STAR, MSR_LSTAR, MSR_SFMASK,
                                                     MSR_KERNEL_GS_BASE, MSR_PAT};

struct msr_list {
    struct kvm_msrs header;
    struct kvm_msr_entry entries[CPU_STATE_MSRS];
};

static struct msr_list list_msrs(const struct cpu_state *state)
{
    struct msr_list list = {.header.nmsrs = CPU_STATE_MSRS};
    for (size_t i = 0; i < CPU_STATE_MSRS; i++)
        list.entries[i] = (struct kvm_msr_entry){.index = msr_indices[i], .data = state->msrs[i]};
    return list;
}

bool cpu_get_state(const struct vm *vm, struct cpu_state *state, struct error *error)
{
    for (size_t i = 0; i < ARRAY_COUNT(parts); i++)
        if (ioctl(vm->vcpu, parts[i].get, (char *)state + parts[i].offset) != 0)
            return fail_errno(error, "KVM cannot save the guest's CPU");

    struct msr_list msrs = list_msrs(state);
    if (ioctl(vm->vcpu, KVM_GET_MSRS, &msrs) != CPU_STATE_MSRS)
        return fail(error, "KVM cannot save the guest's MSRs");
    for (size_t i = 0; i < CPU_STATE_MSRS; i++)
        state->msrs[i] = msrs.entries[i].data;
    return true;
}

bool cpu_set_state(struct vm *vm, const struct cpu_state *state, struct error *error)
{
    vm->run->ready_for_interrupt_injection = 0; /* that was said of the old state */

    for (size_t i = 0; i < ARRAY_COUNT(parts); i++)
        if (ioctl(vm->vcpu, parts[i].set, (const char *)state + parts[i].offset) != 0)
            return fail_errno(error, "KVM refuses the checkpoint's CPU state");

    struct msr_list msrs = list_msrs(state);
    if (ioctl(vm->vcpu, KVM_SET_MSRS, &msrs) != CPU_STATE_MSRS)
        return fail(error, "KVM refuses the checkpoint's CPU state: an MSR has a bad value");
    return true;
}

struct leaf {
    uint32_t eax, ebx, ecx, edx;
};

static struct leaf ask_host(uint32_t function)
{
    struct leaf leaf;
    __cpuid_count(function, 0, leaf.eax, leaf.ebx, leaf.ecx, leaf.edx);
    return leaf;
}

/*
 * It asks the host's CPU, and not the list that the guest is offered. Under PVM a guest sees the
 * host's features whatever the list says, and a change to the list must not strand checkpoints.
 */
struct digest cpu_features(const char *backend)
{
    struct {
        struct leaf basic, more, xsave, extended;
        char backend[16];
    } host = {
        .basic = ask_host(CPUID_FEATURES),
        .more = ask_host(CPUID_MORE_FEATURES),
        .xsave = ask_host(CPUID_XSAVE),
        .extended = ask_host(CPUID_EXTENDED_FEATURES),
    };
    memcpy(host.backend, backend, strnlen(backend, sizeof host.backend));

    /* These are no features. */
    host.basic.eax = 0;    /* the model */
    host.extended.eax = 0; /* the model again */
    host.basic.ebx = 0;    /* the core's own number */
    host.more.edx = 0;     /* the mitigations that microcode adds */
    return sha256_of(&host, sizeof host);
}
