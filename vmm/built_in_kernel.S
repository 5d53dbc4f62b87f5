/*
 * This build's guest kernel as it lies in RAM, for machine_shrink. It is never run from here. The
 * linker puts .ldata last, so this does not lie among the pages that a cold start waits for.
 */
    .section .ldata.built_in_kernel, "aw"
    .balign 4096
    .globl built_in_kernel, built_in_kernel_end
built_in_kernel:
    .incbin "kernel.bin"
    .balign 4096
built_in_kernel_end:

    .section .note.GNU-stack, "", @progbits
