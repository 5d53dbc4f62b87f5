/*
 * The monitor's part of a checkpoint's file. An input is writes to an empty file, each "place:1
 * offset:2 size:1 bytes", in the header (h), the devices' state (d) or what follows it (r).
 *
 * An input of odd size is loaded as a warm start.
 *
 * There is no VM, so loading ends where KVM would be given the CPU's state. By then the devices
 * have theirs, and they are served as after a restore.
 */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/io.h"
#include "devices/notes.h"
#include "tests/fuzz/fuzz.h"
#include "vmm/checkpoint/saved.h"
#include "vmm/disk.h"

#define RAM_SIZE   MONITOR_MEMORY_MIN
#define SPILL_SIZE (8 * KIB)
#define FILE_SIZE  (128 * KIB)

static int write_file(const struct machine *machine, struct input input)
{
    uint64_t snapshot = MONITOR_FILE_OFFSET + RAM_PAGE;
    uint64_t rest =
        snapshot + (snapshot_size(machine, FIRST_CPU) + RAM_PAGE - 1) / RAM_PAGE * RAM_PAGE;
    int fd = file_of((struct input){0});
    REQUIRE(ftruncate(fd, FILE_SIZE) == 0);
    while (input.size) {
        uint8_t place = input_byte(&input);
        uint64_t offset = place == 'h'   ? MONITOR_FILE_OFFSET
                          : place == 'd' ? snapshot + sizeof(struct cpu_snapshot)
                                         : rest;
        offset += input_number(&input, 2);
        struct input bytes = input_bytes(&input, input_byte(&input));
        REQUIRE(pwrite_all(fd, bytes.data, bytes.size, offset));
    }
    return fd;
}

static void load(struct machine *machine, int file, bool warm)
{
    struct bus *bus = &machine->bus;
    struct buffer output[2] = {0};
    struct error error;
    saved_load(machine, &(struct monitor_checkpoints){.file = file}, warm ? output : NULL, &error);
    REQUIRE(bus->ram.size <= RAM_SIZE && machine->origin_size <= bus->ram.size);
    for (size_t i = 0; machine->news && i < bus->device_count; i++)
        for (unsigned queue = 0; queue < bus->devices[i]->kind->queue_count; queue++)
            virtio_serve(bus->devices[i], queue);
    if (machine->origin && machine->origin != MAP_FAILED)
        munmap((void *)machine->origin, machine->origin_size);
    if (machine->shareable && machine->shareable != MAP_FAILED)
        munmap(machine->shareable, machine->origin_size);
    buffer_free(&output[0]);
    buffer_free(&output[1]);
}

void fuzz_checkpoint(struct input input)
{
    /* RAM lies between two pages that nothing may touch. */
    uint8_t *fenced =
        mmap(NULL, RAM_SIZE + 2 * RAM_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(fenced != MAP_FAILED);
    REQUIRE(mprotect(fenced + RAM_PAGE, RAM_SIZE, PROT_READ | PROT_WRITE) == 0);
    int spill = file_of((struct input){0}), notes = file_of((struct input){0});
    struct kvm_run run;
    struct machine machine = {
        .vm = {.fd = -1, .attached = RAM_SIZE},
        .cpus = {{.vcpu = {.fd = -1, .run = &run}}},
        .made = FIRST_CPU,
        .bus = {.cpu_count = MACHINE_CPUS_MAX,
                .ram = {.host = fenced + RAM_PAGE, .size = RAM_SIZE},
                .devices = {disk_new_file(MACHINE_ROLE_SPILL, spill, SPILL_SIZE, true),
                            notes_new(notes, 0)},
                .device_count = 2},
    };
    struct disk_file *disk = disk_writable_file(machine.bus.devices[0]);
    int file = write_file(&machine, input);
    load(&machine, file, input.size % 2);
    REQUIRE((uint64_t)lseek(spill, 0, SEEK_END) <= SPILL_SIZE);

    free(disk);
    free(machine.bus.devices[0]);
    free(machine.bus.devices[1]);
    munmap(fenced, RAM_SIZE + 2 * RAM_PAGE);
    close(file);
    close(spill);
    close(notes);
}
