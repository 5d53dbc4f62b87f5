/*
 * The file is the task's, so every offset and size in it may be a lie. Each header is copied out
 * before it is read, and each range passes through fits(), against the file or against RAM.
 */
#include "boot/kernel.h"

#include <elf.h>
#include <string.h>

#include "guest/abi/machine.h"

#define SEGMENTS_MAX   16
#define NOTE_ALIGNMENT 4ULL

/* Whether a range lies within `room` bytes. It cannot overflow. */
static bool fits(uint64_t offset, uint64_t size, uint64_t room)
{
    return offset <= room && size <= room - offset;
}

static bool is_boot_note(const Elf64_Nhdr *note, const uint8_t *name)
{
    if (note->n_type != BOOT_NOTE_TYPE || note->n_descsz != sizeof(struct boot_note))
        return false;
    return note->n_namesz == sizeof BOOT_NOTE_NAME &&
           memcmp(name, BOOT_NOTE_NAME, sizeof BOOT_NOTE_NAME) == 0;
}

/* Each note is a header, a name and a descriptor. `found` is left alone if none is ours. */
static void find_note(struct boot_note *found, const uint8_t *notes, uint64_t size)
{
    uint64_t at = 0;
    while (fits(at, sizeof(Elf64_Nhdr), size)) {
        Elf64_Nhdr note;
        memcpy(&note, notes + at, sizeof note);

        /* The name lies before the descriptor, so this check covers both. */
        uint64_t name = at + sizeof note;
        uint64_t descriptor = name + ROUND_UP(note.n_namesz, NOTE_ALIGNMENT);
        if (!fits(descriptor, note.n_descsz, size))
            return;

        if (is_boot_note(&note, notes + name))
            memcpy(found, notes + descriptor, sizeof *found);
        at = descriptor + ROUND_UP(note.n_descsz, NOTE_ALIGNMENT);
    }
}

/* False unless it is an executable for this machine, whose segment table lies in the file. */
static bool read_header(Elf64_Ehdr *header, const uint8_t *file, size_t file_size)
{
    if (file_size < sizeof *header)
        return false;
    memcpy(header, file, sizeof *header);

    if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_ident[EI_DATA] != ELFDATA2LSB)
        return false;
    if (header->e_type != ET_EXEC || header->e_machine != BOOT_ELF_MACHINE)
        return false;
    if (header->e_phentsize != sizeof(Elf64_Phdr) || header->e_phnum > SEGMENTS_MAX)
        return false;
    return fits(header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr), file_size);
}

/* `content` is the segment's part of the file. False if the segment does not lie in RAM. */
static bool load_segment(const Elf64_Phdr *segment, const uint8_t *content, uint8_t *ram,
                         uint64_t ram_size)
{
    /* An address below RAM wraps round to an offset far above it. */
    uint64_t offset = segment->p_paddr - MACHINE_RAM_BASE;
    if (segment->p_filesz > segment->p_memsz || !fits(offset, segment->p_memsz, ram_size))
        return false;

    /* The rest of the segment is zeros already. */
    memcpy(ram + offset, content, segment->p_filesz);
    return true;
}

bool kernel_load(struct kernel *kernel, const void *file, size_t file_size, uint8_t *ram,
                 uint64_t ram_size, struct error *error)
{
    const uint8_t *bytes = file;
    Elf64_Ehdr header;
    if (!read_header(&header, bytes, file_size))
        return fail(error, "the guest kernel is not an %s ELF executable of up to %d segments",
                    BOOT_ARCHITECTURE, SEGMENTS_MAX);
    *kernel = (struct kernel){.entry = header.e_entry};

    for (size_t i = 0; i < header.e_phnum; i++) {
        Elf64_Phdr segment;
        memcpy(&segment, bytes + header.e_phoff + i * sizeof segment, sizeof segment);
        if (!fits(segment.p_offset, segment.p_filesz, file_size))
            return fail(error, "segment %zu of the guest kernel lies outside its file", i);

        const uint8_t *content = bytes + segment.p_offset;
        if (segment.p_type == PT_NOTE)
            find_note(&kernel->note, content, segment.p_filesz);
        if (segment.p_type != PT_LOAD)
            continue;

        if (!load_segment(&segment, content, ram, ram_size))
            return fail(error,
                        "segment %zu of the guest kernel lies outside the first %llu MiB of RAM", i,
                        ram_size / MIB);
        kernel->end = MAX(kernel->end, segment.p_paddr + segment.p_memsz);
    }

    uint64_t version = kernel->note.version;
    if (!kernel->end || (version != BOOT_VERSION && version != BOOT_VERSION_SMALL))
        return fail(error,
                    "the guest kernel has no code, or no boot note of version %d: build the image "
                    "again with this cordon",
                    BOOT_VERSION);
    return true;
}
