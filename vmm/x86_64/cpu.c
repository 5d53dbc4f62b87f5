/*
 * The state of an x86-64 vCPU: as guest/abi/x86_64/boot.h promises it, and as a checkpoint keeps
 * it.
 *
 * The addresses in the kernel's boot note are the guest's choice. They are only handed to KVM, as
 * the guest's own registers, and are never followed here.
 */
#include <asm/processor-flags.h>
#include <sys/ioctl.h>

#include "vmm/cpu.h"
#include "vmm/x86_64/registers.h"

#define SEGMENT_CODE 11 /* readable, accessed */
#define SEGMENT_DATA 3  /* writable, accessed */
#define SEGMENT_TSS  11 /* busy */

/* A segment of ring 3 that covers all memory. */
static struct kvm_segment user_segment(uint16_t selector, uint8_t type)
{
    return (struct kvm_segment){
        .limit = UINT32_MAX,
        .selector = selector,
        .type = type,
        .present = 1,
        .dpl = 3,
        .s = 1,
        .g = 1,
        .l = type == SEGMENT_CODE,
        .db = type == SEGMENT_DATA,
    };
}

static bool set_system_registers(const struct vcpu *vcpu, const struct boot_note *note)
{
    const struct kvm_segment null = {.unusable = 1};
    const struct kvm_segment task = {
        .base = note->tss_base,
        .limit = (uint32_t)note->tss_limit,
        .selector = BOOT_TSS_SELECTOR,
        .type = SEGMENT_TSS,
        .present = 1,
    };
    struct kvm_sregs sregs = {
        .cs = user_segment(BOOT_USER_CS, SEGMENT_CODE),
        .ss = user_segment(BOOT_USER_SS, SEGMENT_DATA),
        .ds = null,
        .es = null,
        .fs = null,
        .gs = null,
        .ldt = null,
        .tr = task,
        .gdt = {.base = note->gdt_base, .limit = (uint16_t)note->gdt_limit},
        .idt = {.base = note->idt_base, .limit = (uint16_t)note->idt_limit},
        .cr0 = X86_CR0_PE | X86_CR0_MP | X86_CR0_ET | X86_CR0_NE | X86_CR0_WP | X86_CR0_AM |
               X86_CR0_PG,
        .cr3 = note->cr3,
        .cr4 = X86_CR4_PAE | X86_CR4_OSFXSR | X86_CR4_OSXMMEXCPT | X86_CR4_FSGSBASE,
        .efer = EFER_SCE | EFER_LME | EFER_LMA | EFER_NXE,
    };

    /* A KVM that lists the vector state may still refuse OSXSAVE. The guest then has only SSE. */
    if (vcpu->has_xsave) {
        struct kvm_sregs with_xsave = sregs;
        with_xsave.cr4 |= X86_CR4_OSXSAVE;
        if (ioctl(vcpu->fd, KVM_SET_SREGS, &with_xsave) == 0)
            return true;
    }
    return ioctl(vcpu->fd, KVM_SET_SREGS, &sregs) == 0;
}

static bool set_system_call_entry(const struct vcpu *vcpu, const struct boot_note *note)
{
    /* sysret finds its stack and code segments 8 and 16 above the selector that it is given. */
    uint64_t selectors = (uint64_t)(BOOT_USER_SS - 8) << 48 | (uint64_t)BOOT_KERNEL_CS << 32;

    /* Never IF: under PVM no sysret follows that would set it again. */
    uint64_t cleared_flags = X86_EFLAGS_TF | X86_EFLAGS_DF | X86_EFLAGS_NT | X86_EFLAGS_AC;

    struct {
        struct kvm_msrs header;
        struct kvm_msr_entry entries[3];
    } msrs = {
        .header.nmsrs = ARRAY_COUNT(msrs.entries),
        .entries[0] = {.index = MSR_STAR, .data = selectors},
        .entries[1] = {.index = MSR_LSTAR, .data = note->syscall_entry},
        .entries[2] = {.index = MSR_SFMASK, .data = cleared_flags},
    };
    return ioctl(vcpu->fd, KVM_SET_MSRS, &msrs) == (int)msrs.header.nmsrs;
}

bool cpu_boot(struct vcpu *vcpu, const struct boot_cpu *start, struct error *error)
{
    if (!set_system_registers(vcpu, &start->note))
        return fail(error, "KVM refuses the CPU state in the guest kernel's boot note");
    if (!set_system_call_entry(vcpu, &start->note))
        return fail(error, "KVM refuses the CPU state in the guest kernel's boot note");

    /* KVM takes these from the shared page at the next entry, which saves a system call. */
    vcpu->run->s.regs.regs = (struct kvm_regs){
        .rip = start->entry,
        .rdi = start->argument,
        .rflags = X86_EFLAGS_FIXED | X86_EFLAGS_IF,
    };
    vcpu->run->kvm_dirty_regs = KVM_SYNC_X86_REGS;
    return true;
}

bool cpu_interrupt(struct vcpu *vcpu)
{
    struct kvm_interrupt interrupt = {.irq = BOOT_INTERRUPT_VECTOR};
    bool raised = false;
    if (vcpu->run->ready_for_interrupt_injection)
        raised = ioctl(vcpu->fd, KVM_INTERRUPT, &interrupt) == 0;

    vcpu->run->request_interrupt_window = !raised;
    return raised;
}

uint64_t cpu_instruction_pointer(const struct vcpu *vcpu)
{
    struct kvm_regs regs = {0};
    ioctl(vcpu->fd, KVM_GET_REGS, &regs);
    return regs.rip;
}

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

bool cpu_get_state(const struct vcpu *vcpu, struct cpu_state *state, struct error *error)
{
    for (size_t i = 0; i < ARRAY_COUNT(parts); i++)
        if (ioctl(vcpu->fd, parts[i].get, (char *)state + parts[i].offset) != 0)
            return fail_errno(error, "KVM cannot save the guest's CPU");

    struct msr_list msrs = list_msrs(state);
    if (ioctl(vcpu->fd, KVM_GET_MSRS, &msrs) != CPU_STATE_MSRS)
        return fail(error, "KVM cannot save the guest's MSRs");
    for (size_t i = 0; i < CPU_STATE_MSRS; i++)
        state->msrs[i] = msrs.entries[i].data;
    return true;
}

static bool can_take_interrupt(const struct cpu_state *state)
{
    const struct kvm_vcpu_events *events = &state->events;
    if (events->exception.injected || events->interrupt.injected || events->interrupt.shadow)
        return false;
    return state->regs.rflags & X86_EFLAGS_IF;
}

bool cpu_set_state(struct vcpu *vcpu, const struct cpu_state *state, struct error *error)
{
    /* KVM says this only after a run, and the news of a restore must come before the first. */
    vcpu->run->ready_for_interrupt_injection = can_take_interrupt(state);

    for (size_t i = 0; i < ARRAY_COUNT(parts); i++)
        if (ioctl(vcpu->fd, parts[i].set, (const char *)state + parts[i].offset) != 0)
            return fail_errno(error, "KVM refuses the checkpoint's CPU state");

    struct msr_list msrs = list_msrs(state);
    if (ioctl(vcpu->fd, KVM_SET_MSRS, &msrs) != CPU_STATE_MSRS)
        return fail(error, "KVM refuses the checkpoint's CPU state: an MSR has a bad value");
    return true;
}
