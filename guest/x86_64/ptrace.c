/*
 * A stopped thread's registers, in the layouts that Linux gives a tracer. The thread is switched
 * out, so all of them are in memory: see thread.c.
 */
#include <asm/prctl.h>
#include <asm/processor-flags.h>
#include <asm/sigcontext.h>
#include <linux/audit.h>
#include <linux/elf.h>
#include <linux/ptrace.h>
#include <linux/uio.h>

#include "guest/abi/x86_64/boot.h"
#include "guest/kernel/cpu.h"
#include "guest/lib/string.h"
#include "guest/mm/user.h"
#include "guest/x86_64/shortcut.h"
#include "guest/x86_64/vector.h"
#include "guest/x86_64/watch.h"

/* In struct user, the debug registers come this far after the general ones. */
#define USER_DEBUG_OFFSET 848
#define USER_SIZE         (USER_DEBUG_OFFSET + DEBUG_REGISTERS * sizeof(u64))

#define FXSAVE_SIZE    512
#define XSTATE_X87_SSE 3

/* struct user_regs_struct, which only the C library declares. */
struct general_registers {
    u64 r15, r14, r13, r12, rbp, rbx, r11, r10, r9, r8, rax, rcx, rdx, rsi, rdi;
    u64 orig_rax, rip, cs, rflags, rsp, ss;
    u64 fs_base, gs_base, ds, es, fs, gs;
};

/* Assigns the registers that struct frame and struct general_registers both have. */
#define COPY_SHARED_REGISTERS(to, from)                                                            \
    ((to)->r15 = (from)->r15, (to)->r14 = (from)->r14, (to)->r13 = (from)->r13,                    \
     (to)->r12 = (from)->r12, (to)->r11 = (from)->r11, (to)->r10 = (from)->r10,                    \
     (to)->r9 = (from)->r9, (to)->r8 = (from)->r8, (to)->rax = (from)->rax,                        \
     (to)->rbx = (from)->rbx, (to)->rcx = (from)->rcx, (to)->rdx = (from)->rdx,                    \
     (to)->rsi = (from)->rsi, (to)->rdi = (from)->rdi, (to)->rbp = (from)->rbp,                    \
     (to)->rsp = (from)->rsp, (to)->rip = (from)->rip)

static struct general_registers get_general(const struct thread *thread)
{
    const struct arch_thread *arch = &thread->arch;
    struct general_registers registers = {
        .orig_rax = (u64)thread->call,
        .cs = BOOT_USER_CS,
        .ss = BOOT_USER_SS,
        .rflags = arch->frame->rflags,
        .fs_base = arch->fs_base,
        .gs_base = arch->gs_base,
    };
    COPY_SHARED_REGISTERS(&registers, arch->frame);

    if (arch->stepped_by_tracer)
        registers.rflags &= ~X86_EFLAGS_TF;
    return registers;
}

static int set_general(struct thread *thread, const struct general_registers *registers)
{
    /* The kernel tells its own code from the application's by the address. */
    if (registers->rip >= USER_TOP || registers->fs_base >= USER_TOP ||
        registers->gs_base >= USER_TOP)
        return -EIO;

    struct arch_thread *arch = &thread->arch;
    COPY_SHARED_REGISTERS(arch->frame, registers);
    frame_set_flags(arch->frame, registers->rflags);
    arch->fs_base = registers->fs_base;
    arch->gs_base = registers->gs_base;
    thread->call = (i64)registers->orig_rax;
    return 0;
}

static int move_general(struct thread *thread, uaddr address, size_t size, bool to_thread)
{
    struct general_registers registers = get_general(thread);
    if (!to_thread)
        return copy_to_user(address, &registers, size);

    if (copy_from_user(&registers, address, size))
        return -EFAULT;
    return set_general(thread, &registers);
}

static int move_vector(struct thread *thread, uaddr address, size_t size, bool to_thread)
{
    struct _xstate *state = thread->arch.vector_state;
    if (!to_thread) {
        /* Debuggers find which components there are in the first bytes left to software. */
        u64 features = vector_features();
        memcpy(&state->fpstate.sw_reserved, &features, sizeof features);
        return copy_to_user(address, state, size);
    }

    int error = copy_from_user(state, address, size);
    if (size <= FXSAVE_SIZE)
        state->xstate_hdr.xfeatures |= XSTATE_X87_SSE;
    vector_make_loadable(state);
    return error;
}

/* PTRACE_GETREGSET and PTRACE_SETREGSET, which cut the caller's iovec to what they moved. */
static int move_set(struct thread *thread, u64 kind, uaddr vector, bool to_thread)
{
    struct iovec piece;
    if (copy_from_user(&piece, vector, sizeof piece))
        return -EFAULT;
    if (piece.iov_len % sizeof(u64))
        return -EINVAL;

    int error;
    if (kind == NT_PRSTATUS) {
        piece.iov_len = MIN(piece.iov_len, sizeof(struct general_registers));
        error = move_general(thread, (uaddr)piece.iov_base, piece.iov_len, to_thread);
    } else if (kind == NT_PRFPREG) {
        piece.iov_len = MIN(piece.iov_len, FXSAVE_SIZE);
        error = move_vector(thread, (uaddr)piece.iov_base, piece.iov_len, to_thread);
    } else if (kind == NT_X86_XSTATE && vector_features()) {
        piece.iov_len = MIN(piece.iov_len, VECTOR_STATE_SIZE);
        error = move_vector(thread, (uaddr)piece.iov_base, piece.iov_len, to_thread);
    } else {
        error = kind == NT_X86_XSTATE ? -ENODEV : -EINVAL;
    }

    if (error)
        return error;
    return copy_to_user(vector, &piece, sizeof piece);
}

static int peek_user(const struct thread *thread, u64 offset, uaddr out)
{
    if (offset % sizeof(u64) || offset >= USER_SIZE)
        return -EIO;

    struct general_registers registers = get_general(thread);
    u64 word = 0;
    if (offset < sizeof registers)
        memcpy(&word, (char *)&registers + offset, sizeof word);
    else if (offset >= USER_DEBUG_OFFSET)
        word = thread->arch.debug[(offset - USER_DEBUG_OFFSET) / sizeof(u64)];
    return copy_to_user(out, &word, sizeof word);
}

static int poke_user(struct thread *thread, u64 offset, u64 word)
{
    if (offset % sizeof(u64) || offset >= USER_SIZE)
        return -EIO;
    if (offset >= USER_DEBUG_OFFSET)
        return watch_set_register(thread, (offset - USER_DEBUG_OFFSET) / sizeof(u64), word);

    struct general_registers registers = get_general(thread);
    if (offset >= sizeof registers)
        return -EIO;
    memcpy((char *)&registers + offset, &word, sizeof word);
    return set_general(thread, &registers);
}

static int get_base(const struct thread *thread, u64 which, uaddr out)
{
    if (which == ARCH_GET_FS)
        return copy_to_user(out, &thread->arch.fs_base, sizeof(u64));
    if (which == ARCH_GET_GS)
        return copy_to_user(out, &thread->arch.gs_base, sizeof(u64));
    return -EINVAL;
}

long cpu_ptrace(struct thread *thread, long request, uaddr address, u64 data)
{
    switch (request) {
    case PTRACE_GETREGS:
    case PTRACE_SETREGS:
        return move_general(thread, data, sizeof(struct general_registers),
                            request == PTRACE_SETREGS);
    case PTRACE_GETFPREGS:
    case PTRACE_SETFPREGS:
        return move_vector(thread, data, FXSAVE_SIZE, request == PTRACE_SETFPREGS);
    case PTRACE_GETREGSET:
    case PTRACE_SETREGSET:
        return move_set(thread, address, data, request == PTRACE_SETREGSET);
    case PTRACE_PEEKUSR:
        return peek_user(thread, address, data);
    case PTRACE_POKEUSR:
        return poke_user(thread, address, data);
    case PTRACE_ARCH_PRCTL:
        return get_base(thread, data, address);
    default:
        return -EIO;
    }
}

void cpu_describe_call(const struct thread *thread, struct ptrace_syscall_info *info)
{
    const struct frame *frame = thread->arch.frame;
    info->arch = AUDIT_ARCH_X86_64;
    info->instruction_pointer = frame->rip;
    info->stack_pointer = frame->rsp;
    info->entry.nr = (u64)thread->call;

    u64 arguments[6];
    frame_get_arguments(frame, arguments);
    memcpy(info->entry.args, arguments, sizeof arguments);
}

void cpu_prepare_for_tracer(void)
{
    watch_cancel_step(&current->arch);

    /* In a system call the frame is already at the call's own address. */
    if (current->call < 0 && !current->arch.stepped_by_tracer)
        shortcut_back_out(current->arch.frame);
}

void cpu_set_stepping(struct thread *thread, bool stepping)
{
    thread->arch.stepped_by_tracer = stepping;
    if (stepping)
        thread->arch.frame->rflags |= X86_EFLAGS_TF;
    else
        thread->arch.frame->rflags &= ~X86_EFLAGS_TF;
}
