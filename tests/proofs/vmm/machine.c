/* Putting a guest together, around a kernel that may be hostile. */
#include <sys/mman.h>

#include "tests/proofs/models/buffer.h"
#include "tests/proofs/models/monitor.h"

/* The linker puts these two at the ends of one object, which C has no way to say. */
#define built_in_kernel     (*kernel_start)
#define built_in_kernel_end (*kernel_end)

#include "vmm/machine.c"

uint8_t (*kernel_start)[], (*kernel_end)[];

bool image_copy_section(const struct image *image, enum image_section section, void *out,
                        struct error *set)
{
    REQUIRE(is_writable(out, image->manifest.sections[section].size));
    return any_bool();
}

bool image_read_section(const struct image *image, enum image_section section, struct buffer *out,
                        struct error *set)
{
    *out = any_buffer(IMAGE_KERNEL_MAX);
    return any_bool();
}

bool kernel_load(struct kernel *kernel, const void *file, size_t file_size, uint8_t *ram,
                 uint64_t ram_size, struct error *set)
{
    CLAIM(is_readable(file, file_size) && is_writable(ram, ram_size), "a kernel is given only RAM");
    kernel->end = MACHINE_RAM_BASE + any_up_to(ram_size);
    return any_bool();
}

uint64_t tree_build(const struct tree *tree, const struct bus *bus, uint64_t address,
                    struct error *set)
{
    REQUIRE(address < 1ULL << 45);
    return any_bool() ? 0 : any_between(address + 1, MACHINE_RAM_BASE + bus->ram.size);
}

void *memset(void *bytes, int value, size_t size)
{
    REQUIRE(is_writable(bytes, size));
    return bytes;
}

void *vm_map_private(int fd, uint64_t offset, uint64_t size)
{
    return any_bytes(size);
}

bool vm_move_ram(uint8_t *ram, uint8_t *backing, uint64_t size)
{
    CLAIM(is_writable(ram, size) && is_writable(backing, size), "only RAM is moved");
    return any_bool();
}

static void set_up(void)
{
    make_any_machine();
    ASSUME(machine.bus.ram.size <= UINT32_MAX);
    machine.bus.ram.host = guest_bytes(machine.bus.ram.size);
}

/*
 * Wherever the kernel ends, a guest that has booted has its page for news in RAM.
 *
 * Without: `if (size > SMALL_KERNEL_MAX)`
 * Without: `if (!free_address)`
 */
void prove_boot(void)
{
    set_up();
    machine.bus.device_count = 1;
    machine.resumable = any_bool();
    machine.image.manifest.sections[IMAGE_KERNEL].size = any_up_to(IMAGE_KERNEL_MAX);

    if (machine_boot(&machine, &error) && machine.resumable)
        CLAIM(machine_resume_page(&machine), "the page is in RAM");
}

/*
 * Shrinking moves nothing but RAM, whatever size a checkpoint gave its content. The kernel that is
 * built in has up to 2 MiB.
 *
 * Mutant: `vm_map_private(-1, 0, end - start), end - start)`
 *     -> `vm_map_private(-1, 0, end - start), end)`
 */
void prove_shrink(void)
{
    set_up();
    machine.origin_size = any_up_to(machine.bus.ram.size / RAM_PAGE) * RAM_PAGE;
    size_t kernel_size = any_up_to(HUGE_PAGE / RAM_PAGE) * RAM_PAGE;
    uint8_t *kernel = any_bytes(kernel_size);
    kernel_start = (void *)kernel;
    kernel_end = (void *)(kernel + kernel_size);
    machine.shareable = any_bool() ? any_bytes(machine.origin_size) : NULL;

    machine_wants_its_task(&machine);
    machine_shrink(&machine);

    CLAIM(machine.shrunk, "it has shrunk");
}
