/* See embedded.h. */
.macro embed name, file
    .globl \name, \name\()_end
\name:
    .incbin "\file"
\name\()_end:
    .byte 0
.endm

    .section .rodata
    embed embedded_kernel, "kernel.elf"
    embed embedded_program, "program.elf"
    embed embedded_tcb, "tcb.txt"

    .section .note.GNU-stack, "", @progbits
