/*
 * Setting up an x86-64 vCPU, in the state that guest/abi/x86_64/boot.h promises.
 *
 * The addresses in the kernel's boot note are the guest's choice. They are only handed to KVM, as
 * the guest's own registers, and are never followed here.
 */
#include <asm/processor-flags.h>
#include <sys/ioctl.h>

#include "vmm/backend.h"
#include "vmm/cpu.h"
#include "vmm/x86_64/features.h"
#include "vmm/x86_64/registers.h"

#define XCR0_WANTED 0xe7 /* x87, SSE, AVX, and the three parts of AVX-512 */

#define SEGMENT_CODE 11 /* readable, accessed */
#define SEGMENT_DATA 3  /* writable, accessed */
#define SEGMENT_TSS  11 /* busy */

struct cpu_offer cpu_ask_kvm(void)
{
    /* The monitor opens KVM too, and reports a failure. */
    struct error ignored;
    CLEANUP(close_fd) int kvm = backend_open(&ignored);

    struct cpu_offer offer = {.header.nent = ARRAY_COUNT(offer.entries)};
    if (ioctl(kvm, KVM_GET_SUPPORTED_CPUID, &offer) != 0)
        offer.header.nent = 0;
    return offer;
}

/*
 * Turns on the vector registers, and returns whether the CPU has XSAVE to do that with.
 *
 * It goes by the kinds of state that are offered, not by the XSAVE feature bit. PVM leaves that bit
 * out and shows the guest the host's features, but hides AVX from programs unless CR4 has OSXSAVE.
 */
static bool enable_vector_state(const struct vm *vm, const struct cpu_offer *offer)
{
    uint64_t offered = 0;
    for (uint32_t i = 0; i < offer->header.nent; i++)
        if (offer->entries[i].function == CPUID_XSAVE && offer->entries[i].index == 0)
            offered = offer->entries[i].eax;

    struct kvm_xcrs xcrs = {.nr_xcrs = 1, .xcrs[0].value = offered & XCR0_WANTED};
    if (!xcrs.xcrs[0].value)
        return false;
    return ioctl(vm->vcpu, KVM_SET_XCRS, &xcrs) == 0;
}

bool cpu_set_up(struct vm *vm, struct cpu_offer *offer, struct error *error)
{
    if (!offer->header.nent)
        return fail(error, "KVM does not list the CPU's features");
    if (!features_give(vm, offer, error))
        return false;

    vm->has_xsave = enable_vector_state(vm, offer);

    int khz = ioctl(vm->vcpu, KVM_GET_TSC_KHZ, 0);
    if (khz <= 0)
        return fail(error, "KVM does not know the rate of this CPU's cycle counter");
    vm->counter_khz = (uint64_t)khz;
    return true;
}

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

static bool set_system_registers(const struct vm *vm, const struct boot_note *note)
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
    if (vm->has_xsave) {
        struct kvm_sregs with_xsave = sregs;
        with_xsave.cr4 |= X86_CR4_OSXSAVE;
        if (ioctl(vm->vcpu, KVM_SET_SREGS, &with_xsave) == 0)
            return true;
    }
    return ioctl(vm->vcpu, KVM_SET_SREGS, &sregs) == 0;
}

static bool set_system_call_entry(const struct vm *vm, const struct boot_note *note)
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
    return ioctl(vm->vcpu, KVM_SET_MSRS, &msrs) == (int)msrs.header.nmsrs;
}

bool cpu_boot(struct vm *vm, const struct kernel *kernel, uint64_t tree_address,
              struct error *error)
{
    if (!set_system_registers(vm, &kernel->note))
        return fail(error, "KVM refuses the CPU state in the guest kernel's boot note");
    if (!set_system_call_entry(vm, &kernel->note))
        return fail(error, "KVM refuses the CPU state in the guest kernel's boot note");

    /* KVM takes these from the shared page at the next entry, which saves a system call. */
    vm->run->s.regs.regs = (struct kvm_regs){
        .rip = kernel->entry,
        .rdi = tree_address,
        .rflags = X86_EFLAGS_FIXED | X86_EFLAGS_IF,
    };
    vm->run->kvm_dirty_regs = KVM_SYNC_X86_REGS;
    return true;
}

bool cpu_interrupt(struct vm *vm)
{
    struct kvm_interrupt interrupt = {.irq = BOOT_INTERRUPT_VECTOR};
    bool raised = false;
    if (vm->run->ready_for_interrupt_injection)
        raised = ioctl(vm->vcpu, KVM_INTERRUPT, &interrupt) == 0;

    vm->run->request_interrupt_window = !raised;
    return raised;
}

uint64_t cpu_instruction_pointer(const struct vm *vm)
{
    struct kvm_regs regs = {0};
    ioctl(vm->vcpu, KVM_GET_REGS, &regs);
    return regs.rip;
}
