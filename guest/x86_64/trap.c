/*
 * The C side of entry.S: filling in the gates, and turning an exception into a page or a signal.
 *
 * The kernel itself never causes an exception, since it reaches the application's memory by walking
 * the page tables (mm/user.h). So one that comes from the kernel's code is a bug, and a panic.
 */
#include <asm/signal.h>

#include "guest/abi/x86_64/boot.h"
#include "guest/kernel/cpu.h"
#include "guest/kernel/scheduler.h"
#include "guest/kernel/syscall.h"
#include "guest/mm/fault.h"
#include "guest/proc/ptrace.h"
#include "guest/x86_64/entry.h"
#include "guest/x86_64/shortcut.h"
#include "guest/x86_64/watch.h"

/* Intel SDM, volume 3, §6.15. */
enum exception {
    DIVIDE_ERROR = 0,
    DEBUG = 1,
    BREAKPOINT = 3,
    OVERFLOW = 4,
    BOUND_RANGE = 5,
    INVALID_OPCODE = 6,
    INVALID_TSS = 10,
    SEGMENT_NOT_PRESENT = 11,
    STACK_FAULT = 12,
    GENERAL_PROTECTION = 13,
    PAGE_FAULT = 14,
    X87_ERROR = 16,
    ALIGNMENT_CHECK = 17,
    SIMD_ERROR = 19,
};

/* Bits of a page fault's error code. */
#define FAULT_WAS_WRITE (1 << 1)
#define FAULT_WAS_FETCH (1 << 4)

/* The stacks of the TSS in tables.S. */
enum gate_stack {
    TRAP_STACK = 1,
    INTERRUPT_STACK = 2,
};

#define GATE_PRESENT_INTERRUPT 0x8e
#define GATE_OPEN_TO_RING3     0x60

#define SYSCALL_LENGTH 2

struct gate {
    u16 offset_low, selector;
    u8 stack, attributes;
    u16 offset_middle;
    u64 offset_high;
};

extern struct gate idt[];                   /* in tables.S */
extern const char text_start[], text_end[]; /* from kernel.ld */

/* What Linux sends for each. */
static const struct trap_signal {
    u8 signal, code;
} trap_signals[EXCEPTION_COUNT] = {
    [DIVIDE_ERROR] = {SIGFPE, FPE_INTDIV}, [DEBUG] = {SIGTRAP, TRAP_TRACE},
    [BREAKPOINT] = {SIGTRAP, SI_KERNEL},   [OVERFLOW] = {SIGSEGV, SI_KERNEL},
    [BOUND_RANGE] = {SIGSEGV, SI_KERNEL},  [INVALID_OPCODE] = {SIGILL, ILL_ILLOPN},
    [INVALID_TSS] = {SIGSEGV, SI_KERNEL},  [SEGMENT_NOT_PRESENT] = {SIGBUS, SI_KERNEL},
    [STACK_FAULT] = {SIGBUS, SI_KERNEL},   [GENERAL_PROTECTION] = {SIGSEGV, SI_KERNEL},
    [X87_ERROR] = {SIGFPE, FPE_FLTINV},    [ALIGNMENT_CHECK] = {SIGBUS, BUS_ADRALN},
    [SIMD_ERROR] = {SIGFPE, FPE_FLTINV},
};

static void set_gate(unsigned vector, u64 address, enum gate_stack stack)
{
    idt[vector] = (struct gate){
        .offset_low = (u16)address,
        .selector = BOOT_KERNEL_CS,
        .stack = (u8)stack,
        .attributes = GATE_PRESENT_INTERRUPT,
        .offset_middle = (u16)(address >> 16),
        .offset_high = address >> 32,
    };
}

void cpu_init(void)
{
    for (unsigned vector = 0; vector < EXCEPTION_COUNT; vector++)
        if (trap_gates[vector])
            set_gate(vector, trap_gates[vector], TRAP_STACK);
    set_gate(BOOT_INTERRUPT_VECTOR, (u64)interrupt_gate, INTERRUPT_STACK);

    /* Debuggers use int3, and so does the kernel to reach ring 0. */
    idt[BREAKPOINT].attributes |= GATE_OPEN_TO_RING3;
}

static enum access access_of(u64 error)
{
    if (error & FAULT_WAS_WRITE)
        return ACCESS_WRITE;
    if (error & FAULT_WAS_FETCH)
        return ACCESS_EXECUTE;
    return ACCESS_READ;
}

static void handle_page_fault(uaddr address, u64 error)
{
    USAGE_COUNT(faults, 1);

    switch (space_fault(current->process->space, address, access_of(error))) {
    case FAULT_NONE:
        if (error & FAULT_WAS_WRITE)
            watch_note_write(address);
        break;
    case FAULT_UNMAPPED:
        signal_fault(SIGSEGV, SEGV_MAPERR, address);
        break;
    case FAULT_FORBIDDEN:
        signal_fault(SIGSEGV, SEGV_ACCERR, address);
        break;
    case FAULT_NO_DATA:
        signal_fault(SIGBUS, BUS_ADRERR, address);
        break;
    }
}

static void handle_debug(const struct frame *frame)
{
    int code = watch_explain_trap();
    if (code)
        signal_fault(SIGTRAP, code, frame->rip);
}

/* A thread that is being stepped has jumped from a rewritten call site into the kernel. */
static void step_through_shortcut(struct frame *frame)
{
    frame->rip = frame->rcx;
    frame->r11 = frame->rflags;
    syscall_handle(frame);
}

/*
 * The same after `syscall`. That clears the trap flag, which usually cancels the step's trap, but
 * not under Bochs, nor if a load of SS has just held a trap back. The CPU was then in ring 0.
 */
static void step_through_syscall(struct frame *frame)
{
    frame->rip = frame->rcx;
    frame->rflags = frame->r11;
    frame->cs = BOOT_USER_CS;
    frame->ss = BOOT_USER_SS;
    syscall_handle(frame);
}

void trap_handle(struct frame *frame, unsigned vector, u64 error, uaddr address)
{
    scheduler_kernel_entered();
    if (vector == DEBUG && frame->rip == (u64)shortcut_entry) {
        step_through_shortcut(frame);
        return;
    }
    if (vector == DEBUG && frame->rip == (u64)syscall_entry) {
        step_through_syscall(frame);
        return;
    }

    const struct trap_signal *sent = &trap_signals[vector];
    bool in_kernel = frame->rip >= (u64)text_start && frame->rip < (u64)text_end;
    bool is_expected = vector == PAGE_FAULT || sent->signal;
    if (in_kernel || !is_expected)
        panic("trap %u at %#lx, address %#lx", vector, frame->rip, address);

    /* A handler finds these in its signal frame. */
    current->arch.trap = vector;
    current->arch.trap_error = error;

    if (vector == PAGE_FAULT)
        handle_page_fault(address, error);
    else if (vector == DEBUG)
        handle_debug(frame);
    else if (sent->code == SI_KERNEL)
        signal_fault(sent->signal, SI_KERNEL, 0);
    else
        signal_fault(sent->signal, sent->code, frame->rip);
}

static void make_call(struct frame *frame)
{
    long refusal;
    if (current->screen.is_active && !screen_admits(&refusal)) {
        frame->rax = (u64)refusal;
        return;
    }

    u64 arguments[6];
    frame_get_arguments(frame, arguments);
    frame->rax = (u64)syscall_dispatch((u64)current->call, arguments);
}

void syscall_handle(struct frame *frame)
{
    scheduler_kernel_entered();
    current->call = (u32)frame->rax;

    if (current->tracee) {
        /* The tracer may change the call, or cancel it and supply the result. */
        frame->rax = (u64)-ENOSYS;
        ptrace_on_call_entry();
    }
    if (current->call >= 0 && !current->doomed)
        make_call(frame);
    if (current->tracee)
        ptrace_on_call_exit();
}

void syscall_handle_trapped(struct frame *frame)
{
    scheduler_kernel_entered();
    shortcut_consider(frame);
    syscall_handle(frame);
}

void cpu_resolve_interrupted_call(bool restart)
{
    struct frame *frame = current->arch.frame;
    if (!restart) {
        frame->rax = (u64)-EINTR;
        return;
    }

    /* Even a rewritten call site has two bytes here that make the call; see shortcut.c. */
    frame->rax = (u64)current->call;
    frame->rip -= SYSCALL_LENGTH;
}
