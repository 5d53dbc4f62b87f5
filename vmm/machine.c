/* Putting a guest together. In RAM the kernel comes first, then the rings, the resume page and the
 * tree. */
#include "vmm/machine.h"

#include <string.h>

#include "vmm/x86_64/cpu.h"

#define SMALL_KERNEL_MAX (768 * KIB)

/*
 * A small kernel's file is read and checked in the guest's first huge page, which spares the page
 * faults of a buffer. Whatever does not work out there is tried again in one, for its error.
 */
static bool load_kernel(struct machine *machine, struct kernel *kernel, struct error *error)
{
    uint8_t *ram = machine->bus.ram.host, *spare = ram + SMALL_KERNEL_MAX;
    uint64_t size = machine->image.manifest.sections[IMAGE_KERNEL].size;
    bool loaded = size <= SMALL_KERNEL_MAX &&
                  image_copy_section(&machine->image, IMAGE_KERNEL, spare, error) &&
                  kernel_load(kernel, spare, size, ram, SMALL_KERNEL_MAX, error);
    memset(spare, 0, MIN(size, SMALL_KERNEL_MAX));
    CLEANUP(buffer_free) struct buffer file = {0};
    return loaded || (image_read_section(&machine->image, IMAGE_KERNEL, &file, error) &&
                      kernel_load(kernel, file.data, size, ram, machine->vm.attached, error));
}

uint64_t machine_hand_over(struct machine *machine, uint64_t address)
{
    struct bus *bus = &machine->bus;
    for (size_t i = 0; i < bus->device_count; i++)
        address = virtio_hand_over(bus->devices[i], &bus->ram, &bus->outcome, address);
    bus->timer.deadline = TIMER_NEVER;
    bus_set_uptime(bus, 0);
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
    struct kernel kernel;
    if (!vm_attach_ram(&machine->vm, ram, MACHINE_RAM_EAGER, error) ||
        !load_kernel(machine, &kernel, error))
        return false;
    uint64_t address = machine_hand_over(machine, ROUND_UP(kernel.end, RAM_PAGE));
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
