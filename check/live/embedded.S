/* See attempts.h. */
.macro embed name, file
    .globl \name, \name\()_end
\name:
    .incbin "\file"
\name\()_end:
    .byte 0
.endm

    .section .rodata
    embed embedded_live, "live.elf"
    embed embedded_package, "python.zip"
    embed embedded_victim, "check/live/victim.py"

    .section .note.GNU-stack, "", @progbits
