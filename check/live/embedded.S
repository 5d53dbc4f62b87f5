/* See attempts.h. */
    .include "check/embed.inc"

    .section .rodata
    embed embedded_live, "live.elf"
    embed embedded_package, "python.zip"
    embed embedded_victim, "check/live/victim.py"

    .section .note.GNU-stack, "", @progbits
