ENTRY(start)

PHDRS {
    image PT_LOAD;
    boot PT_NOTE;
}

SECTIONS {
    . = 0x100200000; /* MACHINE_RAM_BASE */
    .note.cordon : { *(.note.cordon) } :image :boot
    .image : { *(.text) *(.data) } :image
    /DISCARD/ : { *(.note*) }
}
