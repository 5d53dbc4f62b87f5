/*
 * What guest/abi/x86_64/boot.h asks for: a note, page tables and descriptor tables. This kernel
 * takes no interrupt, so its IDT is empty and it has no ring-0 code at all.
 */
#include "guest/abi/machine.h"
#include "guest/abi/boot.h"

#define NEXT_TABLE 0x27 /* present, writable, user, accessed */
#define PAGE_2MIB  0xe7 /* the same, dirty and large */

    .section .note.cordon, "a", @note
    .balign 4
    .long 7, 72, BOOT_NOTE_TYPE
    .asciz BOOT_NOTE_NAME
    .balign 4
    .quad BOOT_VERSION, level4 /* cr3 */
    .quad gdt, 0x4f
    .quad 0, 0                 /* the IDT */
    .quad tss, 0x67
    .quad start                /* where `syscall` would go */

    .text
    .globl start
start:
    lea stack_end(%rip), %rsp
    call kernel_main           /* rdi holds the device tree */

    .data
    .balign 4096
level4:
    .quad level3 + NEXT_TABLE
    .balign 4096
level3:
    .fill MACHINE_MMIO_BASE >> 30, 8, 0
    .quad level2 + NEXT_TABLE
    .balign 4096
level2: /* the registers and 16 MiB of RAM, each at its own address */
    .irp page, 0, 1, 2, 3, 4, 5, 6, 7, 8
    .quad MACHINE_MMIO_BASE + \page * 0x200000 + PAGE_2MIB
    .endr
    .balign 4096
gdt:
    .org gdt + (BOOT_USER_SS & ~7)
    .quad 0x00cff3000000ffff, 0x00affb000000ffff
    .org gdt + 0x50
tss:
    .skip 0x70 + 8192
stack_end:

    .section .note.GNU-stack, "", @progbits
