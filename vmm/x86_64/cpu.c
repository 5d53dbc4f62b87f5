#include <asm/processor-flags.h>
#include <sys/ioctl.h>

#include "vmm/backend.h"
#include "vmm/cpu.h"
#include "vmm/x86_64/registers.h"

#define XCR0_WANTED 0xe7 /* x87, SSE, AVX, and the three parts of AVX-512 */

#define SEGMENT_CODE 11 /* readable, accessed */
#define SEGMENT_DATA 3  /* writable, accessed */
#define SEGMENT_TSS  11 /* busy */

struct cpu_offer cpu_ask_kvm(void)
{
    CLEANUP(close_fd) int kvm = backend_open(&(struct error){0});
    struct cpu_offer offer = {.header.nent = ARRAY_COUNT(offer.entries)};
    return ioctl(kvm, KVM_GET_SUPPORTED_CPUID, &offer) == 0 ? offer : (struct cpu_offer){0};
}

bool cpu_set_up(struct vm *vm, const struct cpu_offer *offer, struct error *error)
{
    if (!offer->header.nent)
        return fail(error, "KVM does not list the CPU's features");
    if (ioctl(vm->vcpu, KVM_SET_CPUID2, offer) != 0)
        return fail_errno(error, "KVM cannot set the guest's CPU features");

    /*
     * Go by the state components, not by the XSAVE feature bit. PVM leaves that bit out and shows
     * the guest the host's features, but hides AVX from programs unless CR4 has OSXSAVE.
     */
    struct kvm_xcrs xcrs = {.nr_xcrs = 1};
    for (uint32_t i = 0; i < offer->header.nent; i++)
        if (offer->entries[i].function == CPUID_XSAVE && offer->entries[i].index == 0)
            xcrs.xcrs[0].value = offer->entries[i].eax & XCR0_WANTED;
    vm->has_xsave = xcrs.xcrs[0].value && ioctl(vm->vcpu, KVM_SET_XCRS, &xcrs) == 0;

    int khz = ioctl(vm->vcpu, KVM_GET_TSC_KHZ, 0);
    vm->counter_khz = (uint64_t)khz;
    return khz > 0 || fail(error, "KVM does not know the rate of this CPU's cycle counter");
}

static bool set_sregs(const struct vm *vm, const struct boot_note *note, uint64_t more_cr4)
{
    const struct kvm_segment null = {.unusable = 1};
    /* A segment begins with its base, limit, selector and type. */
    struct kvm_sregs sregs = {
        .cs = {0, ~0U, BOOT_USER_CS, SEGMENT_CODE, .present = 1, .dpl = 3, .s = 1, .l = 1, .g = 1},
        .ss = {0, ~0U, BOOT_USER_SS, SEGMENT_DATA, .present = 1, .dpl = 3, .db = 1, .s = 1, .g = 1},
        .ds = null,
        .es = null,
        .fs = null,
        .gs = null,
        .ldt = null,
        .tr = {note->tss_base, (uint32_t)note->tss_limit, BOOT_TSS_SELECTOR, SEGMENT_TSS,
               .present = 1},
        .gdt = {.base = note->gdt_base, .limit = (uint16_t)note->gdt_limit},
        .idt = {.base = note->idt_base, .limit = (uint16_t)note->idt_limit},
        .cr0 = X86_CR0_PE | X86_CR0_MP | X86_CR0_ET | X86_CR0_NE | X86_CR0_WP | X86_CR0_AM |
               X86_CR0_PG,
        .cr3 = note->cr3,
        .cr4 = X86_CR4_PAE | X86_CR4_OSFXSR | X86_CR4_OSXMMEXCPT | X86_CR4_FSGSBASE | more_cr4,
        .efer = EFER_SCE | EFER_LME | EFER_LMA | EFER_NXE,
    };
    return ioctl(vm->vcpu, KVM_SET_SREGS, &sregs) == 0;
}

bool cpu_boot(struct vm *vm, const struct kernel *kernel, uint64_t tree_address,
              struct error *error)
{
    struct {
        struct kvm_msrs header;
        struct kvm_msr_entry entries[3];
    } msrs = {
        {.nmsrs = ARRAY_COUNT(msrs.entries)},
        {
            {.index = MSR_STAR, .data = (BOOT_USER_SS - 8ULL) << 48 | 1ULL * BOOT_KERNEL_CS << 32},
            {.index = MSR_LSTAR, .data = kernel->note.syscall_entry},
            {.index = MSR_SFMASK,
             .data = X86_EFLAGS_TF | X86_EFLAGS_DF | X86_EFLAGS_NT | X86_EFLAGS_AC},
        },
    };
    bool set = (vm->has_xsave && set_sregs(vm, &kernel->note, X86_CR4_OSXSAVE)) ||
               set_sregs(vm, &kernel->note, 0);
    if (!set || ioctl(vm->vcpu, KVM_SET_MSRS, &msrs) != (int)msrs.header.nmsrs)
        return fail(error, "KVM refuses the CPU state in the guest kernel's boot note");

    vm->run->s.regs.regs = (struct kvm_regs){
        .rip = kernel->entry, .rdi = tree_address, .rflags = X86_EFLAGS_FIXED | X86_EFLAGS_IF};
    vm->run->kvm_dirty_regs = KVM_SYNC_X86_REGS;
    return true;
}

bool cpu_interrupt(struct vm *vm)
{
    bool raised =
        vm->run->ready_for_interrupt_injection &&
        ioctl(vm->vcpu, KVM_INTERRUPT, &(struct kvm_interrupt){BOOT_INTERRUPT_VECTOR}) == 0;
    vm->run->request_interrupt_window = !raised;
    return raised;
}

uint64_t cpu_instruction_pointer(const struct vm *vm)
{
    struct kvm_regs regs = {0};
    ioctl(vm->vcpu, KVM_GET_REGS, &regs);
    return regs.rip;
}
