/*
 * Putting a guest together. In RAM the kernel comes first, then the rings, the resume page and the
 * device tree. The kernel's file is checked against the image's digest before it is parsed, but it
 * is still the task's, and may be hostile.
 */
#include "vmm/machine.h"

#include <errno.h>
#include <string.h>

#include "boot/kernel.h"
#include "vmm/cpu.h"

/* Twice this fits the guest's first huge page. */
#define SMALL_KERNEL_MAX (768 * KIB)

/*
 * Reads a small kernel's file into the guest's own RAM, above the place that it is loaded to. That
 * memory is about to be touched anyway, so this spares the page faults of a buffer.
 */
static bool load_small_kernel(const struct image *image, uint8_t *ram, struct kernel *kernel)
{
    uint64_t size = image->manifest.sections[IMAGE_KERNEL].size;
    if (size > SMALL_KERNEL_MAX)
        return false;

    struct error ignored;
    uint8_t *file = ram + SMALL_KERNEL_MAX;
    bool loaded = image_copy_section(image, IMAGE_KERNEL, file, &ignored);
    if (loaded)
        loaded = kernel_load(kernel, file, size, ram, SMALL_KERNEL_MAX, &ignored);

    memset(file, 0, size); /* the guest is promised zeros there */
    return loaded;
}

static bool load_kernel(struct machine *machine, struct kernel *kernel, struct error *error)
{
    uint8_t *ram = machine->bus.ram.host;
    if (load_small_kernel(&machine->image, ram, kernel))
        return true;

    /* The kernel is large, or something is wrong with it, which this way then reports. */
    CLEANUP(buffer_free) struct buffer file = {0};
    if (!image_read_section(&machine->image, IMAGE_KERNEL, &file, error))
        return false;
    return kernel_load(kernel, file.data, file.size, ram,
                       MIN(machine->bus.ram.size, MACHINE_RAM_EAGER), error);
}

uint64_t machine_hand_over(struct machine *machine, uint64_t address)
{
    struct bus *bus = &machine->bus;
    for (size_t i = 0; i < bus->device_count; i++)
        address = virtio_hand_over(bus->devices[i], &bus->ram, &bus->outcome, address);

    bus->started = FIRST_CPU;
    bus->timers[0].deadline = TIMER_NEVER;
    machine->turn_deadline = TIMER_NEVER;
    bus_set_uptime(bus, 0);
    return address;
}

bool machine_wants_its_task(const struct machine *machine)
{
    const struct bus *bus = &machine->bus;
    for (size_t i = DEVICE_FIRST_GRANT; i < bus->device_count; i++)
        if (bus->devices[i]->notified && bus->devices[i]->held[0] & HELD_FOR_WARM_START)
            return true;
    return false;
}

struct machine_resume *machine_resume_page(struct machine *machine)
{
    /* The address may have come from a checkpoint's file. */
    uint64_t address = machine->tree.resume_page;
    if (address % _Alignof(struct machine_resume))
        return NULL;
    return ram_range(&machine->bus.ram, address, sizeof(struct machine_resume), true);
}

bool machine_boot(struct machine *machine, struct error *error)
{
    struct ram *ram = &machine->bus.ram;
    struct kernel kernel;
    if (!load_kernel(machine, &kernel, error))
        return false;

    uint64_t address = machine_hand_over(machine, ROUND_UP(kernel.end, RAM_PAGE));
    if (machine->resumable) {
        machine->tree.resume_page = address;
        address += sizeof(struct machine_resume);
    }

    uint64_t tree_address = address;
    uint64_t free_address = tree_build(&machine->tree, &machine->bus, tree_address, error);
    if (!free_address)
        return false;

    /* All that was loaded counts as written, for the first checkpoint. */
    ram_range(ram, MACHINE_RAM_BASE, free_address - MACHINE_RAM_BASE, true);

    /* KVM keeps 2.5 KiB for each MiB. Checkpoints count on all of the eager RAM. */
    machine->vm.starts_small = kernel.note.version == BOOT_VERSION_SMALL && !machine->resumable;
    uint64_t size = machine->vm.starts_small ? free_address - MACHINE_RAM_BASE : MACHINE_RAM_EAGER;
    if (!vm_attach_ram(&machine->vm, ram, size, error))
        return false;

    struct boot_cpu start = {.entry = kernel.entry, .argument = tree_address, .note = kernel.note};
    return cpu_boot(&machine->cpus[0].vcpu, &start, error);
}

/* From built_in_kernel.S. Programs that are linked without it have NULL. */
extern uint8_t built_in_kernel[] __attribute__((weak));
extern uint8_t built_in_kernel_end[] __attribute__((weak));

/* A guest starts soonest in huge pages of its own, and idles cheapest in small or shared ones. */
void machine_shrink(struct machine *machine)
{
    const struct ram *ram = &machine->bus.ram;
    uint64_t start = machine->origin_size;
    uint64_t end = MIN(ROUND_UP(start, HUGE_PAGE) + HUGE_PAGE, ram->size);
    machine->shrunk = true;

    /*
     * A guest that booted most likely has this build's kernel. The pages that are the same in it
     * come to be shared with cordon's own file, which cannot be written while it runs.
     */
    if (start == 0) {
        machine->shareable = built_in_kernel;
        start = (uint64_t)(built_in_kernel_end - built_in_kernel);
    }

    /* A warm start that was copied into RAM goes back to sharing its file with other tasks. */
    bool moved = true;
    if (machine->shareable)
        moved = vm_move_ram(ram->host, machine->shareable, start);

    /* The huge pages in which a small guest ends become the small pages that hold something. */
    if (moved && start < end)
        moved = vm_move_ram(ram->host + start, vm_map_private(-1, 0, end - start), end - start);

    if (!moved)
        outcome_explain(&machine->bus.outcome, OUTCOME_FAILED, "cannot move the guest's memory: %s",
                        strerror(errno));
}
