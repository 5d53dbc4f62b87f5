/*
 * A guest with no kernel, which does only what the CPU demands of any kernel in two of the loops of
 * bench/programs/kernel.c. What it takes is the floor that the KVM backend sets under them.
 *
 *   -DLOOP=pipes        a round trip between two processes: two changes of address space
 *   -DLOOP=protection   two changes of a page's rights, each flushed and then used
 *
 * Both need ring 0, which is reached through the breakpoint's gate and left after one instruction.
 */
#include "guest/abi/boot.h"
#include "guest/abi/machine.h"

#define ROUNDS 20000 /* as in bench/cases/kernel.py */

#define TABLE      0x67 /* present, writable, user, accessed, dirty */
#define HUGE       0x80
#define WRITABLE   0x02
#define NO_EXECUTE 0x8000000000000000
#define PAGE       0x10000 /* the virtual address of `page` */
#define RET        0xc3

.macro in_ring0
    lea 9f(%rip), %rcx
    mov $0x202, %r11d
    int3
9:  lea stack_top(%rip), %rsp
.endm

    .section .note.cordon, "a", @note
    .balign 4
    .long 7, 72, BOOT_NOTE_TYPE
    .asciz BOOT_NOTE_NAME
    .balign 4
    .quad BOOT_VERSION, first_root
    .quad gdt, 0x4f
    .quad idt, 0x3f
    .quad tss, 0x67
    .quad start

    .text
    .globl start
start:
    mov $ROUNDS, %ebx
    lea idt + 3 * 16(%rip), %rdi
    jmp LOOP

/* Points the gate at %rdi to the code at %rax. */
.macro set_gate
    mov %ax, (%rdi)
    movl $0xee000000 + BOOT_KERNEL_CS, 2(%rdi)
    shr $16, %rax
    mov %rax, 6(%rdi)
.endm

pipes:
    lea load_root(%rip), %rax
    set_gate
1:  lea second_root(%rip), %rax
    in_ring0
    lea first_root(%rip), %rax
    in_ring0
    dec %ebx
    jnz 1b
    jmp power_off
load_root:
    mov %rax, %cr3
    sysretq

protection:
    lea flush_page(%rip), %rax
    set_gate
    mov $PAGE, %esi
    movabs $page + TABLE + NO_EXECUTE, %r8
    movabs $page + TABLE - WRITABLE, %r9
1:  mov %r8, page_entry(%rip)
    in_ring0
    movb $RET, (%rsi)
    mov %r9, page_entry(%rip)
    in_ring0
    call *%rsi
    dec %ebx
    jnz 1b
    jmp power_off
flush_page:
    invlpg (%rsi)
    sysretq

power_off:
    movabs $MACHINE_POWER_BASE, %rax
    movl $POWER_EXITED, (%rax)

    .data
    .balign 4096
first_root:
    .quad level3 + TABLE
    .balign 4096
second_root:
    .quad level3 + TABLE
    .balign 4096
level3:
    .quad low_level2 + TABLE
    .org level3 + 8 * (MACHINE_MMIO_BASE >> 30)
    .quad high_level2 + TABLE
    .balign 4096
high_level2: /* the registers and the first 2 MiB of RAM, each at its own address */
    .quad MACHINE_MMIO_BASE + TABLE + HUGE, MACHINE_RAM_BASE + TABLE + HUGE
    .balign 4096
low_level2:
    .quad low_level1 + TABLE
    .balign 4096
low_level1:
    .org low_level1 + 8 * (PAGE >> 12)
page_entry:
    .quad 0
    .balign 4096
page:
    .skip 4096

gdt:
    .org gdt + BOOT_KERNEL_CS
    .quad 0x00af9b000000ffff, 0x00cf93000000ffff
    .org gdt + (BOOT_USER_SS & ~7)
    .quad 0x00cff3000000ffff, 0x00affb000000ffff
    .org gdt + 0x50
idt:
    .skip 0x40
tss:
    .long 0
    .quad stack_top
    .org tss + 0x200
stack_top:

    .section .note.GNU-stack, "", @progbits
