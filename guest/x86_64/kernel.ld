/* The kernel is linked where it appears in its own map of physical memory. */
#include "guest/abi/machine.h"
#include "guest/x86_64/layout.h"

ENTRY(start)

PHDRS {
    image PT_LOAD FLAGS(7);
    note PT_NOTE FLAGS(4);
}

SECTIONS {
    . = KERNEL_MAP_BASE + MACHINE_RAM_BASE;
    .tables : AT(MACHINE_RAM_BASE) { *(.tables) *(.vdso) } :image
    .text : { text_start = .; *(.text .text.*) text_end = .; }
    .note : { KEEP(*(.note.cordon)) } :image :note
    .rodata : {
        *(.rodata .rodata.* .data.rel.ro .data.rel.ro.*)
        . = ALIGN(16);
        syscalls_start = .;
        KEEP(*(.syscalls))
        syscalls_end = .;
    } :image
    /* Writes to a page that holds code would stall the CPU. */
    .data ALIGN(4096) : { *(.data .data.* .got .got.plt) }
    .bss ALIGN(4096) : {
        /* Each vCPU sees a page of its own here: see kernel/vcpu.h. */
        private_page = .;
        *(.bss..private)
        . = private_page + 4096;
        *(.bss .bss.* COMMON) *(.first_thread)
    }
    /DISCARD/ : { *(.comment .note.* .eh_frame) }
}
