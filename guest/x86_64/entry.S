/*
 * Every way into and out of the kernel, and all of its ring-0 code.
 *
 * The kernel runs in ring 3, beside the application, because PVM interprets ring 0 at about 2 µs an
 * instruction. So it trusts the application, which could overwrite any of this; the host trusts
 * neither.
 *
 * There are four ways in: the `syscall` instruction, a jump from a rewritten call site (see
 * shortcut.c), an exception, and the one interrupt. Each builds the same struct frame (thread.h) at
 * the top of the running thread's kernel stack, and calls into C. There is one way out,
 * return_to_application, which pops that frame.
 *
 * An exception or the interrupt arrives in ring 0, on a small stack of its own. Its gate does no
 * more than return to a ring-3 handler through a ready-made frame. What the CPU pushed stays on the
 * gate's stack until that handler copies it.
 *
 * Ring 3 cannot mask interrupts, so one can arrive at any instruction here. It always sets
 * interrupt_pending, and if it finds the kernel running it does nothing more. The kernel looks at
 * the flag on its way out. The host masks the interrupt as it raises it, so two never nest.
 *
 * None of this needs the kernel lock. The C code takes it first, and releases it last.
 */
#include "guest/abi/x86_64/boot.h"
#include "guest/x86_64/layout.h"

#define FRAME_SIZE (20 * 8) /* sizeof(struct frame) */
#define FLAGS_IF   0x202    /* with the bit that is always set */

/* The CPU pushes ss, rsp, rflags, cs and rip, and for some exceptions an error code after them. */
#define CPU_FRAME_SIZE  (5 * 8)
#define ERROR_CODE      (trap_stack_top - CPU_FRAME_SIZE - 8)
#define GATE_STACK_SIZE 64

#define GATE_SIZE          16
#define GATE_OFFSET_MIDDLE 6
#define BREAKPOINT_GATE    (idt + 3 * GATE_SIZE)
#define INVLPG_SIZE        7

/* Leaves ring 0 for `handler`, with the stack pointer at `stack`. */
.macro to_ring3 handler, stack
    lea .Lframe\@(%rip), %rsp
    iretq
    .pushsection .rodata
    .balign 8
.Lframe\@:
    .quad \handler, BOOT_USER_CS, FLAGS_IF, \stack, BOOT_USER_SS
    .popsection
.endm

/* Starts a struct frame on the thread's stack with the five words that the CPU pushed. */
.macro copy_cpu_frame top
    mov kernel_stack_top(%rip), %rsp
    .irp word, 1, 2, 3, 4, 5
    pushq \top - 8 * \word(%rip)
    .endr
.endm

/* Completes a struct frame. */
.macro push_registers
    .irp register, rcx, rax, rdx, rbx, rbp, rsi, rdi, r15, r14, r13, r12, r11, r10, r9, r8
    push %\register
    .endr
.endm

/* The first instruction. The host has put the device tree's address in %rdi. */
    .text
    .globl start
start:
    lea first_thread_block + THREAD_STACK_SIZE - FRAME_SIZE(%rip), %rsp
    call kernel_main

/* The first of any further vCPU. %rdi points to a stack that holds a function and its argument. */
    .globl start_further
start_further:
    mov %rdi, %rsp
    pop %rax
    pop %rdi
    call *%rax

/*
 * The `syscall` instruction, which has left the return address in %rcx and the flags in %r11.
 * Hardware arrives here in ring 0, and PVM in ring 3. No register is free, so the stack pointer is
 * used to find out which.
 */
    .globl syscall_entry
syscall_entry:
    mov %rsp, saved_rsp(%rip)
    mov %cs, %esp
    test $3, %esp
    jnz .Lsyscall_in_ring3

    /* sysretq is the quickest way down to ring 3, but it takes its target from %rcx and %r11. */
    mov %rcx, saved_rcx(%rip)
    mov %r11, saved_r11(%rip)
    lea .Lafter_sysret(%rip), %rcx
    mov $FLAGS_IF, %r11d
    sysretq
.Lafter_sysret:
    mov saved_rcx(%rip), %rcx
    mov saved_r11(%rip), %r11

.Lsyscall_in_ring3:
    mov kernel_stack_top(%rip), %rsp
    pushq $BOOT_USER_SS
    pushq saved_rsp(%rip)
    push %r11
    pushq $BOOT_USER_CS
    push %rcx
    push_registers
    cld

    mov %rsp, %rdi
    call syscall_handle_trapped
    jmp return_to_application

/*
 * A stub from shortcut.c jumps here, with the return address in %rcx. The frame is made to look
 * as `syscall` would have left it, with the flags in %r11.
 */
    .globl shortcut_entry
shortcut_entry:
    mov %rsp, %r11
    mov kernel_stack_top(%rip), %rsp
    pushq $BOOT_USER_SS
    push %r11
    pushfq
    mov (%rsp), %r11
    pushq $BOOT_USER_CS
    push %rcx
    push_registers
    cld

    mov %rsp, %rdi
    call syscall_handle
    /* fall through */

/*
 * The way out. Between `leaving` and `left` the kernel has had its last look at interrupt_pending,
 * so interrupt_handler sends a thread that is there back to the start. That is safe because popping
 * leaves the frame intact.
 */
    .globl return_to_application
return_to_application:
    mov kernel_stack_top(%rip), %rsp
    sub $FRAME_SIZE, %rsp
    call scheduler_before_return
leaving:
    cmpb $0, interrupt_pending(%rip)
    jne return_to_application
    .irp register, r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax, rcx
    pop %\register
    .endr
    iretq
left:

/* The interrupt, in ring 0. */
    .globl interrupt_gate
interrupt_gate:
    movb $1, interrupt_pending(%rip)
    testb $3, 8(%rsp) /* the ring of the interrupted code */
    jnz .Linterrupted_ring3
    iretq             /* to the ring-0 part of syscall_entry */
.Linterrupted_ring3:
    to_ring3 interrupt_handler, (interrupt_stack_top - CPU_FRAME_SIZE)

/* The same in ring 3, with the interrupted address on top of the stack. The kernel's are negative. */
interrupt_handler:
    cmpq $0, (%rsp)
    jns .Linterrupted_application

    push %rax
    lea leaving(%rip), %rax
    sub 8(%rsp), %rax
    neg %rax /* how far past `leaving` it was */
    cmp $left - leaving, %rax
    pop %rax
    jb return_to_application
    iretq

.Linterrupted_application:
    copy_cpu_frame interrupt_stack_top
    push_registers
    jmp return_to_application

/* The exceptions. Each gate notes its number once it is in ring 3, where instructions are cheap. */
.macro trap vector
    to_ring3 .Ltrap\@, (trap_stack_top - GATE_STACK_SIZE)
.Ltrap\@:
    movb $\vector, trap_vector(%rip)
    jmp trap_handler
.endm

.irp vector, 0, 1, 3, 4, 5, 6, 8, 10, 11, 12, 13, 16, 17, 19
gate_\vector:
    trap \vector
.endr

/* A page fault. Only ring 0 can read the address that faulted. */
gate_14:
    mov %rax, saved_rax(%rip)
    mov %cr2, %rax
    to_ring3 page_fault_handler, (trap_stack_top - GATE_STACK_SIZE)
page_fault_handler:
    mov %rax, fault_address(%rip)
    mov saved_rax(%rip), %rax
    movb $14, trap_vector(%rip)

trap_handler:
    copy_cpu_frame trap_stack_top
    push_registers

    mov %rsp, %rdi
    movzbl trap_vector(%rip), %esi
    mov ERROR_CODE(%rip), %rdx
    mov fault_address(%rip), %rcx
    call trap_handle
    jmp return_to_application

/*
 * Runs the code at %rax, in ring 0. It ends with sysretq, which PVM emulates sooner than iretq.
 *
 * PVM refuses `int N`, so the kernel borrows the breakpoint's gate. It points the gate straight at
 * that code, which spares ring 0 from finding out who asked, and for what. All of the kernel lies
 * within 4 GiB, so only the low half of the gate's address changes.
 */
run_in_ring0:
    call aim_breakpoint_gate
    mov %rsp, %rdx
    lea .Lback_in_ring3(%rip), %rcx
    mov $FLAGS_IF, %r11d
    int3
.Lback_in_ring3:
    mov %rdx, %rsp
    lea gate_3(%rip), %rax
    /* fall through, to put the gate back */
aim_breakpoint_gate:
    mov %ax, BREAKPOINT_GATE(%rip)
    shr $16, %eax
    mov %ax, BREAKPOINT_GATE + GATE_OFFSET_MIDDLE(%rip)
    ret

    .globl cpu_load_root
cpu_load_root:
    lea .Lload_root(%rip), %rax
    jmp run_in_ring0
.Lload_root:
    mov %rdi, %cr3
    sysretq

/*
 * A loop would cost ring 0 three instructions for each page. So this is a row of invlpg, all of one
 * length, which is entered as far from its end as there are pages.
 */
    .globl cpu_invalidate_pages
cpu_invalidate_pages:
    lea .Lend_of_row(%rip), %rax
    imul $INVLPG_SIZE, %rsi
    sub %rsi, %rax
    jmp run_in_ring0

    .set page, INVALIDATE_MAX
    .rept INVALIDATE_MAX
    .set page, page - 1
    {disp32} invlpg page * 4096(%rdi)
    .endr
.Lend_of_row:
    sysretq

/* To its caller this is a function, so only the registers that a call preserves are kept. */
    .globl cpu_switch_stacks
cpu_switch_stacks:
    .irp register, rbx, rbp, r12, r13, r14, r15
    push %\register
    .endr
    mov %rsp, (%rdi)

    mov %rsi, %rsp
    .irp register, r15, r14, r13, r12, rbp, rbx
    pop %\register
    .endr
    ret

    .section .rodata
    .balign 8
    .globl trap_gates
trap_gates:
    .quad gate_0, gate_1, 0, gate_3, gate_4, gate_5, gate_6, 0, gate_8, 0
    .quad gate_10, gate_11, gate_12, gate_13, gate_14, 0, gate_16, gate_17, 0, gate_19

/* Each vCPU sees its own of all these, at the same addresses: see kernel/vcpu.h. */
    .section .bss..private, "aw", @nobits
    .balign 16
    .globl trap_stack_top, interrupt_stack_top, kernel_stack_top, interrupt_pending
    .skip GATE_STACK_SIZE
trap_stack_top:
    .skip GATE_STACK_SIZE
interrupt_stack_top:

/* Each of these is used up before the kernel can switch threads. */
kernel_stack_top: .skip 8
saved_rsp: .skip 8
saved_rcx: .skip 8
saved_r11: .skip 8
saved_rax: .skip 8
fault_address: .skip 8
trap_vector: .skip 1
interrupt_pending: .skip 1

    .section .first_thread, "aw", @nobits
    .balign 4096
    .globl first_thread_block
first_thread_block:
    .skip THREAD_BLOCK_SIZE
