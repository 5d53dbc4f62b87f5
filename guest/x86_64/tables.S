/* The tables that the CPU starts with, and the note that tells the host where they are. */
#include "guest/abi/machine.h"
#include "guest/abi/x86_64/boot.h"
#include "guest/x86_64/layout.h"
#include "guest/x86_64/pte.h"

    .section .tables, "aw"
    .balign 4096
    .globl boot_root, kernel_directories, first_directory
boot_root:
    .fill 511, 8, 0
    .quad kernel_directories - KERNEL_MAP_BASE + PTE_TABLE

kernel_directories:
    .fill MACHINE_MMIO_BASE >> 30, 8, 0
    .quad first_directory - KERNEL_MAP_BASE + PTE_TABLE
    .balign 4096

/* The device registers, and RAM up to the end of their gigabyte. */
first_directory:
    .set address, MACHINE_MMIO_BASE
    .rept 512
    .quad address + PTE_TABLE + PTE_HUGE
    .set address, address + 0x200000
    .endr

    .data
    .balign 16
    .globl gdt, tss, idt
gdt:
    .quad 0, 0
    .quad 0x00af9b000000ffff /* BOOT_KERNEL_CS */
    .quad 0x00cf93000000ffff /* the stack segment that syscall loads with it */
    .quad 0
    .quad 0x00cff3000000ffff /* BOOT_USER_SS */
    .quad 0x00affb000000ffff /* BOOT_USER_CS */
    .quad 0
    .quad 0, 0               /* BOOT_TSS_SELECTOR, which the host loads and nothing reloads */
gdt_end:

/* Every gate has a stack of its own choosing, because ring 3 never clears IF. */
tss:
    .long 0
    .quad trap_stack_top, 0, 0, 0
    .quad trap_stack_top, interrupt_stack_top
    .fill 6, 8, 0
    .word 0, tss_end - tss
tss_end:

/* Each vCPU has its own, since run_in_ring0 rewrites a gate. */
    .section .bss..private, "aw", @nobits
    .balign 16
idt:
    .skip 16 * (BOOT_INTERRUPT_VECTOR + 1)
idt_end:

    .section .note.cordon, "a", @note
    .balign 4
    .long 2f - 1f, 4f - 3f, BOOT_NOTE_TYPE
1:  .asciz BOOT_NOTE_NAME
2:  .balign 4
    .globl boot_note
boot_note:
3:  .quad BOOT_VERSION_SMALL
    .quad boot_root - KERNEL_MAP_BASE
    .quad gdt, gdt_end - gdt - 1
    .quad idt, idt_end - idt - 1
    .quad tss, tss_end - tss - 1
    .quad syscall_entry
4:

    .section .vdso, "aw"
    .balign 4096
    .globl vdso_page
vdso_page:
    .incbin VDSO_FILE
    .org vdso_page + VDSO_CLOCK_OFFSET
    .balign 4096
