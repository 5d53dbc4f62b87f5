/* Putting a guest together. In RAM the kernel comes first, then the rings, the resume page and the
 * tree. */
#include "vmm/machine.h"

#include <string.h>
#include <sys/mman.h>

#include "vmm/x86_64/cpu.h"
#include "vmm/x86_64/cpu_state.h"

/* RAM up to here, and a little more, is what an empty program touches. It is backed in one call. */
#define SMALL_KERNEL_END (768 * KIB)

/*
 * A small kernel is read and checked in RAM that the guest will want anyway, which spares the page
 * faults of a buffer. Whatever does not work out there is left to load_kernel, and its errors.
 */
static bool load_small_kernel(struct machine *machine, struct kernel *kernel)
{
    const struct image *image = &machine->image;
    uint8_t *ram = machine->bus.ram.host, *file = ram + SMALL_KERNEL_END;
    uint64_t size = image->manifest.sections[IMAGE_KERNEL].size;
    if (size > SMALL_KERNEL_END)
        return false;
    madvise(ram, SMALL_KERNEL_END + size, MADV_POPULATE_WRITE);
    struct error ignored;
    bool read = pread_exactly(image->fd, file, size, image->offsets[IMAGE_KERNEL]);
    struct digest digest = sha256_of(file, size);
    bool loaded = read && digest_equal(&digest, &image->manifest.sections[IMAGE_KERNEL].digest) &&
                  kernel_load(kernel, file, size, ram, SMALL_KERNEL_END, &ignored);
    memset(file, 0, size);
    return loaded;
}

static bool load_kernel(struct machine *machine, struct kernel *kernel, struct error *error)
{
    struct buffer file = {0};
    bool loaded = image_read_section(&machine->image, IMAGE_KERNEL, &file, error) &&
                  kernel_load(kernel, file.data, file.size, machine->bus.ram.host,
                              machine->vm.attached, error);
    buffer_free(&file);
    return loaded;
}

uint64_t machine_hand_over(struct machine *machine, uint64_t address)
{
    struct bus *bus = &machine->bus;
    for (size_t i = 0; i < bus->device_count; i++)
        address = virtio_hand_over(bus->devices[i], &bus->ram, &bus->outcome, address);
    bus->timer.deadline = TIMER_NEVER;
    machine->counter_at_start = cpu_counter();
    return address;
}

struct machine_resume *machine_resume_page(struct machine *machine)
{
    if (machine->tree.resume_page % _Alignof(struct machine_resume))
        return NULL;
    return ram_range(&machine->bus.ram, machine->tree.resume_page, sizeof(struct machine_resume),
                     true);
}

bool machine_boot(struct machine *machine, struct error *error)
{
    struct ram *ram = &machine->bus.ram;
    if (!vm_attach_ram(&machine->vm, ram, MACHINE_RAM_EAGER, error))
        return false;
    struct kernel kernel;
    if (!load_small_kernel(machine, &kernel) && !load_kernel(machine, &kernel, error))
        return false;
    uint64_t address = machine_hand_over(machine, (kernel.end + RAM_PAGE - 1) & ~(RAM_PAGE - 1));
    if (machine->resumable) {
        machine->tree.resume_page = address;
        address += sizeof(struct machine_resume);
    }
    uint64_t free_address = tree_build(&machine->tree, &machine->bus, address, error);
    if (!free_address)
        return false;
    /* All that was loaded counts as written, for the first checkpoint. */
    ram_range(ram, MACHINE_RAM_BASE, free_address - MACHINE_RAM_BASE, true);
    return cpu_boot(&machine->vm, &kernel, address, error);
}
