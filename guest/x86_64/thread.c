/*
 * A thread's registers: making them, and switching between them.
 *
 * A thread has one block of memory. From the bottom it holds the kernel stack, whose top is the
 * struct frame with the application's general registers, then the struct thread, then the vector
 * registers. The vector registers and the FS and GS bases stay in the CPU while the kernel runs,
 * and are stored only when the thread is switched out.
 */
#include <asm/prctl.h>
#include <asm/processor-flags.h>
#include <asm/sigcontext.h>
#include <cpuid.h>

#include "guest/abi/machine.h"
#include "guest/abi/x86_64/boot.h"
#include "guest/drivers/platform.h"
#include "guest/kernel/cpu.h"
#include "guest/kernel/syscall.h"
#include "guest/lib/string.h"
#include "guest/mm/user.h"
#include "guest/x86_64/entry.h"
#include "guest/x86_64/layout.h"
#include "guest/x86_64/tree.h"
#include "guest/x86_64/vector.h"
#include "guest/x86_64/watch.h"

/* Every exception masked, and rounding to nearest (x86-64 psABI §3.4.1). */
#define DEFAULT_X87_CONTROL 0x37f
#define DEFAULT_MXCSR       0x1f80

/* What cpu_switch_stacks leaves on a stack. */
struct switch_frame {
    u64 callee_saved[6];
    void (*resume)(void);
};

static void save_bases(struct arch_thread *arch)
{
    __asm__ volatile("rdfsbase %0; rdgsbase %1" : "=r"(arch->fs_base), "=r"(arch->gs_base));
}

static void load_bases(u64 fs_base, u64 gs_base)
{
    __asm__ volatile("wrfsbase %0; wrgsbase %1" : : "r"(fs_base), "r"(gs_base));
}

/* cpuid is an exit on most hosts, so it is asked once, and only if the answer is needed. */
static u64 feature_flags(void)
{
    static u64 flags;
    if (!flags) {
        unsigned eax, ebx, ecx, edx;
        __cpuid(1, eax, ebx, ecx, edx);
        flags = (u64)ecx << 32 | edx;
    }
    return flags;
}

u64 cpu_hwcap(void)
{
    return (u32)feature_flags();
}

u64 vector_features(void)
{
    const u32 up_to_avx512 = 0xe7;
    if (!(feature_flags() >> 32 & bit_OSXSAVE))
        return 0;
    u32 low, high;
    __asm__("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low & up_to_avx512;
}

void vector_save(void *state)
{
    u64 features = vector_features();
    if (features)
        __asm__ volatile("xsave64 (%0)" : : "r"(state), "a"(features), "d"(0) : "memory");
    else
        __asm__ volatile("fxsave64 (%0)" : : "r"(state) : "memory");
}

void vector_restore(const void *state)
{
    u64 features = vector_features();
    if (features)
        __asm__ volatile("xrstor64 (%0)" : : "r"(state), "a"(features), "d"(0) : "memory");
    else
        __asm__ volatile("fxrstor64 (%0)" : : "r"(state) : "memory");
}

void vector_make_loadable(void *state)
{
    struct _xstate *parts = state;
    parts->fpstate.mxcsr &= 0xffff;
    parts->xstate_hdr =
        (struct _header){.xfeatures = parts->xstate_hdr.xfeatures & vector_features()};
}

void vector_reset(void)
{
    struct _xstate *state = current->arch.vector_state;
    memset(state, 0, offsetof(struct _xstate, ymmh));
    state->fpstate.cwd = DEFAULT_X87_CONTROL;
    state->fpstate.mxcsr = DEFAULT_MXCSR;
    vector_restore(state);
}

static void lay_out(struct thread *thread)
{
    char *block = thread->stack;
    thread->arch.frame = (struct frame *)(block + THREAD_STACK_SIZE) - 1;
    thread->arch.vector_state = block + THREAD_BLOCK_SIZE - VECTOR_STATE_SIZE;
}

void cpu_adopt_first_thread(struct thread *thread)
{
    lay_out(thread);
    kernel_stack_top = thread->arch.frame + 1;
}

static void resume_at(struct arch_thread *arch, void (*run)(void))
{
    struct switch_frame *resume = (struct switch_frame *)arch->frame - 1;
    resume->resume = run;
    arch->kernel_sp = (u64)resume;
}

void cpu_make_kernel_thread(struct thread *thread, void (*run)(void))
{
    lay_out(thread);
    resume_at(&thread->arch, run);
}

void cpu_start(struct vcpu *vcpu, unsigned number, void (*run)(struct vcpu *vcpu))
{
    extern const struct boot_note boot_note; /* in tables.S */

    /* What start_further pops. */
    u64 *stack = (u64 *)vcpu->idler->arch.frame - 2;
    stack[0] = (u64)run;
    stack[1] = (u64)vcpu;

    struct boot_cpu request = {
        .number = number,
        .entry = (u64)start_further,
        .argument = (u64)stack,
        .note = boot_note,
    };
    request.note.cr3 = physical_address(tree_map_kernel(vcpu));
    platform_write64(MACHINE_CPUS_BASE + CPUS_START, physical_address(&request));
}

void cpu_clone_thread(struct thread *child, uaddr stack, const uaddr *tls)
{
    struct arch_thread *arch = &child->arch;
    lay_out(child);
    *arch->frame = *current->arch.frame;
    arch->frame->rax = 0;
    if (current->arch.stepped_by_tracer)
        arch->frame->rflags &= ~X86_EFLAGS_TF;
    if (stack)
        arch->frame->rsp = stack;

    save_bases(arch);
    if (tls)
        arch->fs_base = *tls;
    vector_save(arch->vector_state);

    /* When it is first switched to, it finds itself about to leave the kernel. */
    resume_at(arch, return_to_application);
}

void cpu_switch_threads(struct thread *from, struct thread *to)
{
    save_bases(&from->arch);
    vector_save(from->arch.vector_state);

    load_bases(to->arch.fs_base, to->arch.gs_base);
    vector_restore(to->arch.vector_state);
    kernel_stack_top = to->arch.frame + 1;
    cpu_switch_stacks(&from->arch.kernel_sp, to->arch.kernel_sp);
}

void cpu_start_program(uaddr entry, uaddr stack)
{
    *current->arch.frame = (struct frame){
        .rip = entry,
        .cs = BOOT_USER_CS,
        .rflags = X86_EFLAGS_IF | X86_EFLAGS_FIXED,
        .rsp = stack,
        .ss = BOOT_USER_SS,
    };
}

void cpu_forget_program(void)
{
    load_bases(0, 0);
    vector_reset();
}

void cpu_before_return(void)
{
    watch_arm();
}

uaddr cpu_instruction_pointer(const struct thread *thread)
{
    return thread->arch.frame->rip;
}

long cpu_call_result(const struct thread *thread)
{
    return (long)thread->arch.frame->rax;
}

uaddr cpu_stack_pointer(void)
{
    return current->arch.frame->rsp;
}

static int set_base(u64 *base, uaddr address)
{
    if (address >= USER_TOP)
        return -EPERM;

    *base = address;
    load_bases(current->arch.fs_base, current->arch.gs_base);
    return 0;
}

SYSCALL(arch_prctl, int request, uaddr address)
{
    /* The application can change the bases without the kernel's knowing. */
    struct arch_thread *arch = &current->arch;
    save_bases(arch);

    switch (request) {
    case ARCH_GET_FS:
        return copy_to_user(address, &arch->fs_base, sizeof arch->fs_base);
    case ARCH_GET_GS:
        return copy_to_user(address, &arch->gs_base, sizeof arch->gs_base);
    case ARCH_SET_FS:
        return set_base(&arch->fs_base, address);
    case ARCH_SET_GS:
        return set_base(&arch->gs_base, address);
    default:
        return -EINVAL;
    }
}
