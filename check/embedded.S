/* See embedded.h. */
    .include "check/embed.inc"

    .section .rodata
    embed embedded_kernel, "kernel.elf"
    embed embedded_program, "program.elf"
    embed embedded_tcb, "tcb.txt"

    .section .note.GNU-stack, "", @progbits
