/* Gates, and what the kernel does when it is entered through one or by a system call. */
#include "guest/abi/x86_64/boot.h"
#include "guest/kernel/syscall.h"
#include "guest/mm/fault.h"
#include "guest/x86_64/cpu.h"

enum {
    VECTOR_BREAKPOINT = 3,
    VECTOR_PAGE_FAULT = 14,
    VECTOR_COUNT = 20,

    FAULT_WRITE = 1 << 1,
    FAULT_FETCH = 1 << 4,

    TRAP_STACK = 1,
    INTERRUPT_STACK = 2,

    SYSCALL_LENGTH = 2,
};

struct gate {
    u16 offset_low, selector;
    u8 stack, attributes;
    u16 offset_middle;
    u64 offset_high;
};

/* The other side of these is in entry.S and tables.S. */
extern struct gate idt[];
extern const u64 trap_gates[VECTOR_COUNT];
extern const char interrupt_gate[], text_start[], text_end[];
void trap_handle(const struct frame *frame, unsigned vector, u64 error, uaddr address);
void syscall_handle(struct frame *frame);

static const struct {
    u8 signal, code;
} trap_signals[VECTOR_COUNT] = {
    [0] = {SIGFPE, FPE_INTDIV},  [1] = {SIGTRAP, TRAP_TRACE}, [3] = {SIGTRAP, SI_KERNEL},
    [4] = {SIGSEGV, SI_KERNEL},  [5] = {SIGSEGV, SI_KERNEL},  [6] = {SIGILL, ILL_ILLOPN},
    [10] = {SIGSEGV, SI_KERNEL}, [11] = {SIGBUS, SI_KERNEL},  [12] = {SIGBUS, SI_KERNEL},
    [13] = {SIGSEGV, SI_KERNEL}, [16] = {SIGFPE, FPE_FLTINV}, [17] = {SIGBUS, BUS_ADRALN},
    [19] = {SIGFPE, FPE_FLTINV},
};

static void set_gate(unsigned vector, u64 address, u8 stack)
{
    const u8 present_interrupt_gate = 0x8e, ring3 = 0x60;
    idt[vector] = (struct gate){
        .offset_low = (u16)address,
        .selector = BOOT_KERNEL_CS,
        .stack = stack,
        .attributes = present_interrupt_gate | (vector == VECTOR_BREAKPOINT ? ring3 : 0),
        .offset_middle = (u16)(address >> 16),
        .offset_high = address >> 32,
    };
}

void cpu_init(void)
{
    for (unsigned vector = 0; vector < VECTOR_COUNT; vector++)
        if (trap_gates[vector])
            set_gate(vector, trap_gates[vector], TRAP_STACK);
    set_gate(BOOT_INTERRUPT_VECTOR, (u64)interrupt_gate, INTERRUPT_STACK);
}

static void handle_page_fault(uaddr address, u64 error)
{
    enum access access = error & FAULT_WRITE   ? ACCESS_WRITE
                         : error & FAULT_FETCH ? ACCESS_EXECUTE
                                               : ACCESS_READ;
    current->process->faults++;
    enum fault fault = space_fault(current->process->space, address, access);
    if (fault == FAULT_NO_DATA)
        signal_fault(SIGBUS, BUS_ADRERR, address);
    else if (fault != FAULT_NONE)
        signal_fault(SIGSEGV, fault == FAULT_UNMAPPED ? SEGV_MAPERR : SEGV_ACCERR, address);
}

void trap_handle(const struct frame *frame, unsigned vector, u64 error, uaddr address)
{
    bool in_kernel = frame->rip >= (u64)text_start && frame->rip < (u64)text_end;
    if (in_kernel || (vector != VECTOR_PAGE_FAULT && !trap_signals[vector].signal))
        panic("trap %u at %#lx, address %#lx", vector, frame->rip, address);

    current->arch.trap = vector;
    current->arch.trap_error = error;
    if (vector == VECTOR_PAGE_FAULT) {
        handle_page_fault(address, error);
        return;
    }
    int code = trap_signals[vector].code;
    signal_fault(trap_signals[vector].signal, code, code == SI_KERNEL ? 0 : frame->rip);
}

void syscall_handle(struct frame *frame)
{
    const u64 arguments[] = {frame->rdi, frame->rsi, frame->rdx, frame->r10, frame->r8, frame->r9};
    frame->rax = (u64)syscall_dispatch((u32)frame->rax, arguments);
}

void cpu_resolve_interrupted_call(bool restart)
{
    struct frame *frame = current->arch.frame;
    frame->rax = (u64)(restart ? current->interrupted_call : -EINTR);
    if (restart)
        frame->rip -= SYSCALL_LENGTH;
}
