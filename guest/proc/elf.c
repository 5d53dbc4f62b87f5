#include <linux/elf.h>
#include <linux/limits.h>

#include "guest/kernel/cpu.h"
#include "guest/lib/string.h"
#include "guest/mm/fault.h"
#include "guest/mm/heap.h"
#include "guest/mm/layout.h"
#include "guest/mm/object.h"
#include "guest/mm/user.h"
#include "guest/proc/exec.h"

#define SEGMENTS_MAX 64

/* A .bss up to this size is filled at once, which is cheaper than faulting it in. */
#define PREFILL_MAX (192 * KIB)

struct elf_file {
    struct file *file;
    Elf64_Ehdr header;
    Elf64_Phdr segments[SEGMENTS_MAX];
    uaddr low, high; /* what the loadable segments span, before any bias */
    u64 alignment;
    const Elf64_Phdr *last; /* of those that take bytes from the file */
};

static bool read_whole(struct file *file, void *bytes, size_t size, u64 offset)
{
    return offset <= INT64_MAX && exec_read(file, bytes, size, offset) == (long)size;
}

static bool read_headers(struct elf_file *elf)
{
    const Elf64_Ehdr *header = &elf->header;
    return read_whole(elf->file, &elf->header, sizeof elf->header, 0) &&
           !memcmp(header->e_ident, ELFMAG, SELFMAG) && header->e_ident[EI_CLASS] == ELFCLASS64 &&
           header->e_machine == CPU_ELF_MACHINE &&
           (header->e_type == ET_EXEC || header->e_type == ET_DYN) &&
           header->e_phentsize == sizeof(Elf64_Phdr) && header->e_phnum <= SEGMENTS_MAX &&
           read_whole(elf->file, elf->segments, header->e_phnum * sizeof(Elf64_Phdr),
                      header->e_phoff);
}

static bool measure(struct elf_file *elf)
{
    elf->low = USER_TOP;
    elf->high = 0;
    elf->last = NULL;
    elf->alignment = PAGE_SIZE;
    for (size_t i = 0; i < elf->header.e_phnum; i++) {
        const Elf64_Phdr *segment = &elf->segments[i];
        if (segment->p_type != PT_LOAD)
            continue;
        if (segment->p_filesz > segment->p_memsz || segment->p_memsz > USER_TOP ||
            segment->p_vaddr > USER_TOP - segment->p_memsz || segment->p_offset > USER_TOP ||
            (segment->p_vaddr - segment->p_offset) % PAGE_SIZE)
            return false;
        elf->low = MIN(elf->low, align_down(segment->p_vaddr, PAGE_SIZE));
        elf->high = MAX(elf->high, align_up(segment->p_vaddr + segment->p_memsz, PAGE_SIZE));
        if (segment->p_filesz)
            elf->last = segment;
        if (!(segment->p_align & (segment->p_align - 1)) && segment->p_align <= GIB)
            elf->alignment = MAX(elf->alignment, segment->p_align);
    }
    return elf->low < elf->high;
}

static unsigned protection_of(const Elf64_Phdr *segment)
{
    return (segment->p_flags & PF_R ? PROT_READ : 0) | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
           (segment->p_flags & PF_X ? PROT_EXEC : 0);
}

static int map_zeros(struct space *space, uaddr start, uaddr end, unsigned protection)
{
    if (start >= end)
        return 0;
    int error =
        space_map(space, &(struct region){.start = start, .end = end, .protection = protection});
    if (!error && end - start <= PREFILL_MAX)
        space_populate(space, start, end);
    return error;
}

static int map_segment(struct space *space, struct file *file, const Elf64_Phdr *segment,
                       uaddr bias, bool is_last)
{
    uaddr start = bias + segment->p_vaddr, data_end = start + segment->p_filesz;
    struct region region = {
        .start = align_down(start, PAGE_SIZE),
        .end = segment->p_filesz ? align_up(data_end, PAGE_SIZE) : align_down(start, PAGE_SIZE),
        .protection = protection_of(segment),
        .file = file,
        .offset = align_down(segment->p_offset, PAGE_SIZE),
    };
    int error = segment->p_filesz ? space_map(space, &region) : 0;
    if (!error && is_last)
        object_prepare(space, region.start, OBJECT_PROGRAM);
    if (error || segment->p_memsz == segment->p_filesz)
        return error;

    if (region.end > data_end && region.protection & PROT_WRITE) {
        void *tail = space_locate(space, data_end, true);
        if (!tail)
            return -ENOEXEC;
        memset(tail, 0, region.end - data_end);
    }
    return map_zeros(space, region.end, align_up(start + segment->p_memsz, PAGE_SIZE),
                     region.protection);
}

static int read_interpreter(struct file *file, const Elf64_Phdr *segment, char **path)
{
    if (*path || segment->p_filesz < 2 || segment->p_filesz > PATH_MAX)
        return -ENOEXEC;
    *path = kalloc(segment->p_filesz + 1);
    return read_whole(file, *path, segment->p_filesz, segment->p_offset) ? 0 : -ENOEXEC;
}

static uaddr choose_bias(const struct space *space, const struct elf_file *elf, bool is_interpreter)
{
    if (elf->header.e_type == ET_EXEC)
        return 0;
    size_t size = elf->high - elf->low + elf->alignment - PAGE_SIZE;
    uaddr room = is_interpreter ? space_find_room(space, size, space->layout.mmap_top) : PIE_BASE;
    return align_up(room - elf->low, elf->alignment);
}

int elf_load(struct space *space, struct file *file, bool is_interpreter, struct loaded_elf *loaded)
{
    struct elf_file elf;
    elf.file = file;
    if (!read_headers(&elf) || !measure(&elf))
        return -ENOEXEC;
    uaddr bias = choose_bias(space, &elf, is_interpreter);
    *loaded = (struct loaded_elf){.bias = bias,
                                  .entry = bias + elf.header.e_entry,
                                  .start = bias + elf.low,
                                  .end = bias + elf.high,
                                  .header_count = elf.header.e_phnum};
    if (loaded->entry >= USER_TOP)
        return -ENOEXEC;
    if (!space_is_free(space, loaded->start, loaded->end) || loaded->end > space->layout.mmap_top)
        return -ENOMEM;

    int error = 0;
    for (size_t i = 0; i < elf.header.e_phnum && !error; i++) {
        const Elf64_Phdr *segment = &elf.segments[i];
        if (segment->p_type == PT_LOAD) {
            error = map_segment(space, file, segment, bias, segment == elf.last);
            if (elf.header.e_phoff - segment->p_offset < segment->p_filesz)
                loaded->headers = bias + segment->p_vaddr + elf.header.e_phoff - segment->p_offset;
        } else if (segment->p_type == PT_INTERP && !is_interpreter) {
            error = read_interpreter(file, segment, &loaded->interpreter);
        } else if (segment->p_type == PT_GNU_STACK) {
            loaded->executable_stack = segment->p_flags & PF_X;
        }
    }
    return error;
}
