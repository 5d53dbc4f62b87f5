/*
 * The guest kernel's ELF file, of any content and size, loaded into RAM of any size.
 *
 * Wraps: `segment->p_paddr - MACHINE_RAM_BASE`
 * Bound: SEGMENTS_MAX = 2
 * Unwind: 4
 */
#include "tests/proofs/models/copies.h"
#include "tests/proofs/models/error.h"

#include "boot/kernel.c"

/*
 * Looking through a segment of up to 47 bytes, which holds up to three notes, ends and stays in it.
 *
 * Without: `if (!fits(descriptor, note.n_descsz, size))`
 * Unwind: 5
 */
void prove_notes(void)
{
    size_t size = any_up_to(47);
    struct boot_note found;

    find_note(&found, any_bytes(size), size);

    PROBE("it returns");
}

void contract_find_note(struct boot_note *found, const uint8_t *notes, uint64_t size)
{
    REQUIRE(is_readable(notes, size));
    *found = ANY(struct boot_note);
}

/*
 * Loading reads only the file, and writes only RAM. The file has up to two segments here.
 *
 * Contract: find_note
 * Without: `if (!fits(segment.p_offset, segment.p_filesz, file_size))`
 * Mutant: `segment->p_filesz > segment->p_memsz ||` -> ``
 * Slow: it takes over two seconds
 */
void prove_load(void)
{
    size_t file_size = ANY(uint32_t), ram_size = ANY(uint32_t);
    struct kernel kernel;
    struct error error;

    if (kernel_load(&kernel, any_bytes(file_size), file_size, any_bytes(ram_size), ram_size,
                    &error))
        CLAIM(kernel.end >= MACHINE_RAM_BASE && kernel.end <= MACHINE_RAM_BASE + ram_size,
              "the kernel ends in RAM");
}
