#include "image/build/elf.h"

#include <elf.h>
#include <string.h>

#define SEGMENTS_MAX 256
#define DYNAMIC_MAX  2048
#define STRING_MAX   (16 * KIB) /* a search path may list many folders */

struct parser {
    struct pool *pool;
    const struct extent *file;
    Elf64_Phdr segments[SEGMENTS_MAX];
    size_t segment_count;
};

static const char *architecture_name(const Elf64_Ehdr *header)
{
    static const struct {
        uint16_t machine;
        const char *name;
    } names[] = {
        {EM_386, "32-bit x86"}, {EM_X86_64, "x32"},   {EM_ARM, "32-bit ARM"},
        {EM_AARCH64, "arm64"},  {EM_RISCV, "RISC-V"}, {EM_PPC64, "PowerPC"},
        {EM_S390, "s390"},      {EM_MIPS, "MIPS"},
    };
    uint16_t machine = header->e_ident[EI_DATA] == ELFDATA2MSB
                           ? __builtin_bswap16(header->e_machine)
                           : header->e_machine;
    for (size_t i = 0; i < ARRAY_COUNT(names); i++)
        if (names[i].machine == machine)
            return names[i].name;
    return "another architecture";
}

static const Elf64_Phdr *find_segment(const struct parser *parser, uint32_t type)
{
    for (size_t i = 0; i < parser->segment_count; i++)
        if (parser->segments[i].p_type == type && parser->segments[i].p_filesz > 0)
            return &parser->segments[i];
    return NULL;
}

static const char *string_at_offset(const struct parser *parser, uint64_t offset)
{
    if (offset >= parser->file->size)
        return NULL;
    char text[STRING_MAX];
    size_t size = MIN(sizeof text, parser->file->size - offset);
    if (!extent_read(parser->file, text, size, offset) || !memchr(text, '\0', size))
        return NULL;
    return pool_printf(parser->pool, "%s", text);
}

/* Sums may wrap here. That only picks other bytes of the file, since every read is checked. */
static const char *string_at_address(const struct parser *parser, uint64_t address)
{
    for (size_t i = 0; i < parser->segment_count; i++) {
        const Elf64_Phdr *segment = &parser->segments[i];
        if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
            return string_at_offset(parser, segment->p_offset + (address - segment->p_vaddr));
    }
    return NULL;
}

static bool parse_dynamic(const struct parser *parser, const Elf64_Phdr *segment, struct elf *elf)
{
    Elf64_Dyn entries[DYNAMIC_MAX];
    size_t room = MIN(segment->p_filesz / sizeof entries[0], DYNAMIC_MAX);
    if (!extent_read(parser->file, entries, room * sizeof entries[0], segment->p_offset))
        return false;
    uint64_t strings = 0;
    size_t count = 0;
    for (; count < room && entries[count].d_tag != DT_NULL; count++)
        if (entries[count].d_tag == DT_STRTAB)
            strings = entries[count].d_un.d_ptr;
    if (count == room)
        return false;

    elf->needed = pool_new(parser->pool, (count + 1) * sizeof *elf->needed);
    for (size_t i = 0; i < count; i++) {
        int64_t tag = entries[i].d_tag;
        const char **field = tag == DT_NEEDED    ? &elf->needed[elf->needed_count++]
                             : tag == DT_SONAME  ? &elf->soname
                             : tag == DT_RPATH   ? &elf->rpath
                             : tag == DT_RUNPATH ? &elf->runpath
                                                 : NULL;
        if (field && !(*field = string_at_address(parser, strings + entries[i].d_un.d_val)))
            return false;
    }
    return true;
}

static bool parse_segments(struct parser *parser, const Elf64_Ehdr *header, struct elf *elf)
{
    parser->segment_count = header->e_phnum;
    if (header->e_phentsize != sizeof(Elf64_Phdr) || header->e_phnum > SEGMENTS_MAX ||
        !extent_read(parser->file, parser->segments, header->e_phnum * sizeof(Elf64_Phdr),
                     header->e_phoff))
        return false;
    const Elf64_Phdr *interpreter = find_segment(parser, PT_INTERP);
    if (interpreter && !(elf->interpreter = string_at_offset(parser, interpreter->p_offset)))
        return false;
    const Elf64_Phdr *dynamic = find_segment(parser, PT_DYNAMIC);
    return !dynamic || parse_dynamic(parser, dynamic, elf);
}

struct elf elf_parse(struct pool *pool, const struct extent *file)
{
    Elf64_Ehdr header = {0};
    if (!extent_read(file, &header, MIN(sizeof header, file->size), 0) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return (struct elf){.kind = ELF_NONE};
    if (file->size < sizeof header)
        return (struct elf){.kind = ELF_DAMAGED};
    if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_ident[EI_DATA] != ELFDATA2LSB ||
        header.e_machine != EM_X86_64)
        return (struct elf){.kind = ELF_FOREIGN, .architecture = architecture_name(&header)};
    if (header.e_type != ET_EXEC && header.e_type != ET_DYN)
        return (struct elf){.kind = ELF_NONE};

    struct parser parser = {.pool = pool, .file = file};
    struct elf elf = {.kind = ELF_NATIVE};
    return parse_segments(&parser, &header, &elf) ? elf : (struct elf){.kind = ELF_DAMAGED};
}
