/* The least that guest/abi/x86_64/boot.h asks of a kernel. The first GiB from MMIO is mapped 1:1. */
#include "guest/abi/machine.h"
#include "guest/abi/x86_64/boot.h"

#define TABLE 0x27 /* present, writable, user, accessed */
#define LARGE 0xe7 /* and dirty, 2 MiB */

    .text
    .globl start, on_interrupt, idt, page_directory, interrupts
    .globl flush_on_interrupt, spin_on_interrupt, halt_on_interrupt
start:
    lea stack_top(%rip), %rsp
    call probe_main
    ud2

    .globl start_further_cpu, boot_note
start_further_cpu:
    mov %rdi, %rsp
    call further_cpu_main
    ud2

/*
 * Handlers for the interrupt, whose gate clears IF. Until try_in_ring_0 is used, any exception finds
 * no gate, and ends as a triple fault.
 */
flush_on_interrupt:
    push %rax
    mov %cr3, %rax
    mov %rax, %cr3
    pop %rax
on_interrupt:
    incq interrupts(%rip)
    incq 40(%rsp) /* the word above the vCPU's own interrupt stack */
    iretq
spin_on_interrupt:
    jmp spin_on_interrupt
halt_on_interrupt:
    hlt
    jmp halt_on_interrupt

/*
 * bool enter_ring_0(code, registers). Only a fault leads to ring 0 under every backend, so this
 * makes one. on_exception then calls the code, or gives up on it if it is entered a second time.
 */
    .globl enter_ring_0, on_exception
enter_ring_0:
    push %rbx
    mov 0(%rsi), %eax
    mov 4(%rsi), %ebx
    mov 8(%rsi), %ecx
    mov 12(%rsi), %edx
    xor %r8d, %r8d /* becomes 1 if the code returns */
    xor %r9d, %r9d /* becomes the address of the first exception's frame */
    ud2
    mov %eax, 0(%rsi)
    mov %ebx, 4(%rsi)
    mov %ecx, 8(%rsi)
    mov %edx, 12(%rsi)
    mov %r8d, %eax
    pop %rbx
    ret

on_exception:
    test %r9, %r9
    jnz 1f
    mov %rsp, %r9
    call *%rdi
    mov $1, %r8d
1:  mov %r9, %rsp
    addq $2, (%rsp) /* past the ud2 */
    iretq

.macro operation name, instruction
    .globl \name
\name:
    \instruction
    ret
.endm

    operation do_cpuid, cpuid
    operation do_rdmsr, rdmsr
    operation do_wrmsr, wrmsr
    operation do_vmcall, vmcall
    operation do_vmmcall, vmmcall

    .globl set_cr4_bits
set_cr4_bits:
    mov %cr4, %rdx
    or %rax, %rdx
    mov %rdx, %cr4
    ret

    .section .note.cordon, "a", @note
    .balign 4
    .long 7, 72, BOOT_NOTE_TYPE
    .asciz BOOT_NOTE_NAME
    .balign 4
boot_note:
    .quad BOOT_VERSION, root_table, gdt, 0x4f, idt, 0xfff, tss, 0x67, start

    .data
    .balign 4096
root_table:
    .quad directory_table + TABLE
    .fill 511, 8, 0
directory_table:
    .fill MACHINE_MMIO_BASE >> 30, 8, 0
    .quad page_directory + TABLE
    .balign 4096
page_directory:
    .set address, MACHINE_MMIO_BASE
    .rept 512
    .quad address + LARGE
    .set address, address + 0x200000
    .endr
idt:
    .fill 4096, 1, 0
gdt:
    .quad 0, 0, 0x00af9b000000ffff, 0x00cf93000000ffff
    .quad 0, 0x00cff3000000ffff, 0x00affb000000ffff, 0, 0, 0
tss:
    .long 0
    .quad interrupt_stack_top
    .fill 0x68 - 12, 1, 0
interrupts:
    .quad 0

    .bss
    .balign 16
    .skip 1024
interrupt_stack_top:
    .skip 16384
stack_top:

    .section .note.GNU-stack, "", @progbits
