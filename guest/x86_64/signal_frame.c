/* The frame that a signal handler finds on its stack, laid out as Linux does, and the return. */
#include <asm/processor-flags.h>
#include <asm/sigcontext.h>
#include <asm/signal.h>

#include <asm/ucontext.h>

#include "guest/abi/x86_64/boot.h"
#include "guest/kernel/cpu.h"
#include "guest/kernel/syscall.h"
#include "guest/lib/string.h"
#include "guest/mm/user.h"
#include "guest/x86_64/layout.h"
#include "guest/x86_64/shortcut.h"
#include "guest/x86_64/vector.h"

#define RED_ZONE          128
#define GENERAL_REGISTERS offsetof(struct frame, rip) /* in the same order in a sigcontext */

struct signal_frame {
    uaddr return_address;
    struct ucontext context;
    siginfo_t info;
};

static bool push_vector_state(uaddr *stack)
{
    struct _xstate *state = current->arch.vector_state;
    const u32 end_marker = FP_XSTATE_MAGIC2;
    vector_save(state);
    state->fpstate.sw_reserved = (struct _fpx_sw_bytes){
        .magic1 = vector_features() ? FP_XSTATE_MAGIC1 : 0,
        .extended_size = VECTOR_STATE_SIZE + sizeof end_marker,
        .xfeatures = vector_features(),
        .xstate_size = VECTOR_STATE_SIZE,
    };

    *stack = align_down(*stack - VECTOR_STATE_SIZE - sizeof end_marker, 64);
    if (copy_to_user(*stack, state, VECTOR_STATE_SIZE))
        return false;
    return copy_to_user(*stack + VECTOR_STATE_SIZE, &end_marker, sizeof end_marker) == 0;
}

static bool load_vector_state(uaddr address)
{
    struct _xstate *state = current->arch.vector_state;
    if (!address) {
        vector_reset();
        return true;
    }
    bool copied = !copy_from_user(state, address, VECTOR_STATE_SIZE);
    vector_make_loadable(state);
    if (copied)
        vector_restore(state);
    return copied;
}

static void save_context(struct sigcontext *saved, const siginfo_t *info, uaddr vector_state)
{
    const struct frame *frame = current->arch.frame;
    memcpy(saved, frame, GENERAL_REGISTERS);
    saved->rsp = frame->rsp;
    saved->rip = frame->rip;
    saved->eflags = frame->rflags;
    if (current->arch.stepped_by_tracer)
        saved->eflags &= ~X86_EFLAGS_TF;
    saved->cs = BOOT_USER_CS;
    saved->ss = BOOT_USER_SS;
    saved->trapno = current->arch.trap;
    saved->err = current->arch.trap_error;
    saved->cr2 = info->si_signo == SIGSEGV || info->si_signo == SIGBUS ? (u64)info->si_addr : 0;
    saved->fpstate = (void *)vector_state;
}

bool cpu_enter_handler(const struct signal_action *action, const siginfo_t *info, u64 old_blocked)
{
    struct frame *frame = current->arch.frame;
    struct signal_frame saved = {
        .return_address = action->restorer,
        .context.uc_flags = UC_SIGCONTEXT_SS | (vector_features() ? UC_FP_XSTATE : 0),
        .context.uc_stack = signal_stack_describe(),
        .context.uc_sigmask = old_blocked,
        .info = *info,
    };

    /* The application may keep data just below its stack pointer. */
    uaddr bottom;
    uaddr stack = signal_stack_choose(action, frame->rsp - RED_ZONE, &bottom);
    if (action->handler >= USER_TOP || stack - bottom < CPU_MIN_SIGNAL_STACK - RED_ZONE)
        return false;

    if (!push_vector_state(&stack))
        return false;
    shortcut_back_out(frame);
    save_context(&saved.context.uc_mcontext, info, stack);

    /* The handler starts as if it had been called: aligned, but for its return address. */
    stack = align_down(stack - sizeof saved, 16) - sizeof saved.return_address;
    if (copy_to_user(stack, &saved, sizeof saved))
        return false;

    frame->rip = action->handler;
    frame->rsp = stack;
    frame->rdi = (u64)info->si_signo;
    frame->rsi = stack + offsetof(struct signal_frame, info);
    frame->rdx = stack + offsetof(struct signal_frame, context);
    frame->rax = 0;
    frame->rflags &= ~(X86_EFLAGS_DF | X86_EFLAGS_TF);
    vector_reset();
    return true;
}

static bool load_context(const struct ucontext *context)
{
    /* The kernel tells its own code from the application's by the address. */
    const struct sigcontext *saved = &context->uc_mcontext;
    if (saved->rip >= USER_TOP)
        return false;
    if (!load_vector_state((uaddr)saved->fpstate))
        return false;

    struct frame *frame = current->arch.frame;
    memcpy(frame, saved, GENERAL_REGISTERS);
    frame->rsp = saved->rsp;
    frame->rip = saved->rip;
    frame_set_flags(frame, saved->eflags);

    signal_set_blocked(context->uc_sigmask);
    (void)signal_stack_set(&context->uc_stack); /* as on Linux, a bad one is passed over */
    return true;
}

/* The handler has returned to the restorer, which leaves the stack pointer at the context. */
SYSCALL(rt_sigreturn, void)
{
    /* What it returns is the interrupted code's, and no reason to restart anything. */
    current->call = -1;

    const struct frame *frame = current->arch.frame;
    struct ucontext context;
    bool restored = copy_from_user(&context, frame->rsp, sizeof context) == 0;
    if (restored)
        restored = load_context(&context);

    if (!restored) {
        signal_fault(SIGSEGV, SI_KERNEL, 0);
        return 0;
    }
    return (long)frame->rax;
}
