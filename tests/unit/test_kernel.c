/* The guest kernel's loader. */
#include <elf.h>
#include <string.h>

#include "boot/kernel.h"
#include "guest/abi/machine.h"
#include "tests/unit/unit.h"

struct file {
    Elf64_Ehdr header;
    Elf64_Phdr load, notes;
    Elf64_Nhdr note;
    char name[8];
    char descriptor[sizeof(struct boot_note)];
    char code[4];
};

static uint8_t ram[8192];

static struct file good_file(void)
{
    return (struct file){
        .header = {.e_ident = ELFMAG "\2\1",
                   .e_type = ET_EXEC,
                   .e_machine = EM_X86_64,
                   .e_entry = 77,
                   .e_phoff = offsetof(struct file, load),
                   .e_phentsize = sizeof(Elf64_Phdr),
                   .e_phnum = 2},
        .load = {.p_type = PT_LOAD,
                 .p_offset = offsetof(struct file, code),
                 .p_paddr = MACHINE_RAM_BASE + 4096,
                 .p_filesz = 4,
                 .p_memsz = 4096},
        .notes = {.p_type = PT_NOTE,
                  .p_offset = offsetof(struct file, note),
                  .p_filesz = offsetof(struct file, code) - offsetof(struct file, note)},
        .note = {sizeof BOOT_NOTE_NAME, sizeof(struct boot_note), BOOT_NOTE_TYPE},
        .name = BOOT_NOTE_NAME,
        .descriptor = {BOOT_VERSION},
        .code = "abc",
    };
}

static bool load(const struct file *file, size_t size, struct kernel *kernel)
{
    struct error error;
    return kernel_load(kernel, file, size, ram, sizeof ram, &error);
}

START_TEST(good_kernel_loads_and_no_prefix_of_it_does)
{
    struct file file = good_file();
    struct kernel kernel;
    ck_assert(load(&file, sizeof file, &kernel));
    ck_assert_str_eq((char *)ram + 4096, "abc");
    ck_assert(kernel.entry == 77 && kernel.end == MACHINE_RAM_BASE + sizeof ram);
    for (size_t size = 0; size < sizeof file; size++)
        ck_assert(!load(&file, size, &kernel));
}
END_TEST

#define FAULT(field, value)                                                                        \
    {                                                                                              \
        offsetof(struct file, field), sizeof((struct file *)0)->field, value                       \
    }

static const struct {
    size_t offset, size;
    uint64_t value;
} faults[] = {
    FAULT(header.e_machine, EM_AARCH64),
    FAULT(header.e_type, ET_DYN),
    FAULT(header.e_phoff, UINT64_MAX - 8),
    FAULT(header.e_phnum, 10),
    FAULT(load.p_type, PT_NULL),
    FAULT(load.p_offset, UINT64_MAX - 1),
    FAULT(load.p_paddr, MACHINE_RAM_BASE - 1),
    FAULT(load.p_paddr, MACHINE_RAM_BASE + 4097),
    FAULT(load.p_memsz, 3),
    FAULT(load.p_memsz, UINT64_MAX),
    FAULT(note.n_namesz, UINT32_MAX),
    FAULT(note.n_descsz, 8),
    FAULT(notes.p_filesz, 30),
    FAULT(descriptor[0], BOOT_VERSION_SMALL + 1),
};

START_TEST(bad_field_is_refused)
{
    struct file file = good_file();
    struct kernel kernel;
    memcpy((char *)&file + faults[_i].offset, &faults[_i].value, faults[_i].size);
    ck_assert(!load(&file, sizeof file, &kernel));
}
END_TEST

void unit_add_tests(TCase *tests)
{
    tcase_add_test(tests, good_kernel_loads_and_no_prefix_of_it_does);
    tcase_add_loop_test(tests, bad_field_is_refused, 0, ARRAY_COUNT(faults));
}
