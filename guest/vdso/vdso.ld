#include "guest/mm/layout.h"

PHDRS {
    image PT_LOAD FILEHDR PHDRS FLAGS(5);
    dynamic PT_DYNAMIC FLAGS(4);
}

SECTIONS {
    HIDDEN(vdso_clock = . + VDSO_CLOCK_OFFSET);
    . = SIZEOF_HEADERS;
    .hash : { *(.hash) } :image
    .gnu.hash : { *(.gnu.hash) }
    .dynsym : { *(.dynsym) }
    .dynstr : { *(.dynstr) }
    .gnu.version : { *(.gnu.version) }
    .gnu.version_d : { *(.gnu.version_d) }
    .dynamic : { *(.dynamic) } :image :dynamic
    .text : { *(.text .text.* .rodata .rodata.*) } :image
    /DISCARD/ : { *(.comment .note.* .eh_frame .data .bss) }
}

VERSION {
    LINUX_2.6 { global: __vdso_*; local: *; };
}
