/*
 * Every way into and out of the kernel, and all of its ring-0 code.
 *
 * PVM interprets ring 0, so a gate does no more than return to a ring-3 handler through a ready-made
 * frame. The frame that the CPU pushed stays on the gate's own stack until that handler copies it.
 *
 * Ring 3 cannot mask interrupts. An interrupt therefore always sets interrupt_pending, and if it
 * finds the kernel running it does nothing more. The kernel looks at the flag on its way out.
 */
#include "guest/abi/x86_64/boot.h"
#include "guest/x86_64/layout.h"

#define FRAME_SIZE (20 * 8)
#define FLAGS_IF   0x202

#define GATE_SIZE          16
#define GATE_OFFSET_MIDDLE 6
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

.macro push_registers
    .irp register, rcx, rax, rdx, rbx, rbp, rsi, rdi, r15, r14, r13, r12, r11, r10, r9, r8
    push %\register
    .endr
.endm

    .text
    .globl start
start:
    lea first_thread_block + THREAD_STACK_SIZE - FRAME_SIZE(%rip), %rsp
    call kernel_main

    .globl syscall_entry
syscall_entry:
    mov %rsp, saved_rsp(%rip)
    mov %cs, %esp
    test $3, %esp
    jnz 2f
    /* Hardware arrives in ring 0; PVM is still in ring 3. */
    mov %rcx, saved_rcx(%rip)
    mov %r11, saved_r11(%rip)
    lea 1f(%rip), %rcx
    mov $FLAGS_IF, %r11d
    sysretq
1:  mov saved_rcx(%rip), %rcx
    mov saved_r11(%rip), %r11
2:  mov kernel_stack_top(%rip), %rsp
    pushq $BOOT_USER_SS
    pushq saved_rsp(%rip)
    push %r11
    pushq $BOOT_USER_CS
    push %rcx
    push_registers
    cld
    mov %rsp, %rdi
    call shortcut_consider
    jmp 3f

/* A stub from shortcut.c jumps here, with the return address in %rcx. */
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
3:  mov %rsp, %rdi
    call syscall_handle

    .globl return_to_application
return_to_application:
    mov kernel_stack_top(%rip), %rsp
    sub $FRAME_SIZE, %rsp
    call scheduler_before_return
    /* An interrupt from here on would be missed, so it sends us back. The frame is left intact. */
leaving:
    cmpb $0, interrupt_pending(%rip)
    jne return_to_application
    .irp register, r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax, rcx
    pop %\register
    .endr
    iretq
left:

    .globl interrupt_gate
interrupt_gate:
    movb $1, interrupt_pending(%rip)
    testb $3, 8(%rsp)
    jnz 1f
    iretq /* from the ring-0 part of syscall_entry */
1:  to_ring3 interrupt_handler, (interrupt_stack_top - 40)

interrupt_handler:
    cmpq $0, (%rsp)
    jns 2f
    push %rax
    lea leaving(%rip), %rax
    sub 8(%rsp), %rax
    neg %rax
    cmp $left - leaving, %rax
    pop %rax
    jb return_to_application
    iretq
2:  copy_cpu_frame interrupt_stack_top
    push_registers
    jmp return_to_application

.macro trap vector
    to_ring3 .Ltrap\@, (trap_stack_top - 64)
.Ltrap\@:
    movb $\vector, trap_vector(%rip)
    jmp trap_handler
.endm

.irp vector, 0, 1, 3, 4, 5, 6, 8, 10, 11, 12, 13, 16, 17, 19
gate_\vector:
    trap \vector
.endr

gate_14:
    mov %rax, saved_rax(%rip)
    mov %cr2, %rax
    to_ring3 page_fault_handler, (trap_stack_top - 64)
page_fault_handler:
    mov %rax, fault_address(%rip)
    mov saved_rax(%rip), %rax
    movb $14, trap_vector(%rip)
trap_handler:
    copy_cpu_frame trap_stack_top
    push_registers
    mov %rsp, %rdi
    movzbl trap_vector(%rip), %esi
    mov trap_stack_top - 48(%rip), %rdx
    mov fault_address(%rip), %rcx
    call trap_handle
    jmp return_to_application

/*
 * PVM refuses `int`, so the kernel borrows the breakpoint's gate to reach ring 0. It points the gate
 * straight at the code in %rax, which spares ring 0 from finding out who asked, and for what.
 */
run_in_ring0:
    call aim_breakpoint_gate
    int3
    lea gate_3(%rip), %rax
aim_breakpoint_gate:
    mov %ax, idt + 3 * GATE_SIZE(%rip)
    shr $16, %eax
    mov %ax, idt + 3 * GATE_SIZE + GATE_OFFSET_MIDDLE(%rip)
    ret

    .globl cpu_load_root
cpu_load_root:
    lea 1f(%rip), %rax
    jmp run_in_ring0
1:  mov %rdi, %cr3
    iretq

/* Enters a row of invlpg, all of one length, as far from its end as there are pages. */
    .globl cpu_invalidate_pages
cpu_invalidate_pages:
    lea 1f(%rip), %rax
    imul $INVLPG_SIZE, %rsi
    sub %rsi, %rax
    jmp run_in_ring0
    .set page, INVALIDATE_MAX
    .rept INVALIDATE_MAX
    .set page, page - 1
    {disp32} invlpg page * 4096(%rdi)
    .endr
1:  iretq

/* Stores the stack pointer at (%rdi), and carries on where the one in %rsi was stored. */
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

    .bss
    .balign 16
    .globl trap_stack_top, interrupt_stack_top, kernel_stack_top, interrupt_pending
    .skip 64
trap_stack_top:
    .skip 64
interrupt_stack_top:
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
