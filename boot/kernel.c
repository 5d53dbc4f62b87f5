#include "boot/kernel.h"

#include <elf.h>
#include <string.h>

#include "guest/abi/machine.h"

#define SEGMENTS_MAX 16

static bool fits(uint64_t offset, uint64_t size, uint64_t room)
{
    return offset <= room && size <= room - offset;
}

static void find_note(struct boot_note *found, const uint8_t *notes, uint64_t size)
{
    Elf64_Nhdr note;
    for (uint64_t at = 0; fits(at, sizeof note, size);) {
        memcpy(&note, notes + at, sizeof note);
        uint64_t name = at + sizeof note;
        uint64_t descriptor = name + ROUND_UP(note.n_namesz, 4ULL);
        if (!fits(descriptor, note.n_descsz, size))
            return;
        if (note.n_type == BOOT_NOTE_TYPE && note.n_namesz == sizeof BOOT_NOTE_NAME &&
            memcmp(notes + name, BOOT_NOTE_NAME, sizeof BOOT_NOTE_NAME) == 0 &&
            note.n_descsz == sizeof *found)
            memcpy(found, notes + descriptor, sizeof *found);
        at = descriptor + ROUND_UP(note.n_descsz, 4ULL);
    }
}

static bool is_usable(const Elf64_Ehdr *header, size_t file_size)
{
    return memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
           header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_ident[EI_DATA] == ELFDATA2LSB &&
           header->e_type == ET_EXEC && header->e_machine == EM_X86_64 &&
           header->e_phentsize == sizeof(Elf64_Phdr) && header->e_phnum <= SEGMENTS_MAX &&
           fits(header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr), file_size);
}

bool kernel_load(struct kernel *kernel, const void *file, size_t file_size, uint8_t *ram,
                 uint64_t ram_size, struct error *error)
{
    const uint8_t *bytes = file;
    Elf64_Ehdr header = {0};
    if (file_size >= sizeof header)
        memcpy(&header, bytes, sizeof header);
    if (!is_usable(&header, file_size))
        return fail(error, "the guest kernel is not an x86-64 ELF executable of up to %d segments",
                    SEGMENTS_MAX);

    *kernel = (struct kernel){.entry = header.e_entry};
    for (size_t i = 0; i < header.e_phnum; i++) {
        Elf64_Phdr segment;
        memcpy(&segment, bytes + header.e_phoff + i * sizeof segment, sizeof segment);
        if (!fits(segment.p_offset, segment.p_filesz, file_size))
            return fail(error, "segment %zu of the guest kernel lies outside its file", i);
        if (segment.p_type == PT_NOTE)
            find_note(&kernel->note, bytes + segment.p_offset, segment.p_filesz);
        if (segment.p_type != PT_LOAD)
            continue;
        uint64_t offset = segment.p_paddr - MACHINE_RAM_BASE;
        if (segment.p_filesz > segment.p_memsz || !fits(offset, segment.p_memsz, ram_size))
            return fail(error,
                        "segment %zu of the guest kernel lies outside the first %llu MiB of RAM", i,
                        ram_size / MIB);
        memcpy(ram + offset, bytes + segment.p_offset, segment.p_filesz);
        kernel->end = MAX(kernel->end, segment.p_paddr + segment.p_memsz);
    }
    return (kernel->end && kernel->note.version == BOOT_VERSION) ||
           fail(error,
                "the guest kernel has no code, or no boot note of version %d: build the image "
                "again with this cordon",
                BOOT_VERSION);
}
