ENTRY(start)

PHDRS { all PT_LOAD; note PT_NOTE; }

SECTIONS {
    . = 0x100200000; /* MACHINE_RAM_BASE; the probe maps it at the same address */
    .text : { *(.text*) *(.rodata*) } :all
    .note : { *(.note.cordon) } :all :note
    .data : { *(.data*) *(.got*) } :all
    cases : { *(cases) }
    .bss : { *(.bss*) }
    /DISCARD/ : { *(.note*) *(.comment) }
}
