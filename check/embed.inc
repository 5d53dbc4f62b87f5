/* A file's bytes lie from NAME to NAME_end, where a zero follows them. */
.macro embed name, file
    .globl \name, \name\()_end
\name:
    .incbin "\file"
\name\()_end:
    .byte 0
.endm
