/*
 * Writing a machine to a file, and loading it from one. saved.h lists the parts.
 *
 * The file may be another user's, so nothing in it is trusted. check_header bounds every size in
 * the header before it is used. The snapshot's bytes are safe whatever they are, and RAM and the
 * spill disks were the guest's to fill in the first place.
 */
#include "vmm/checkpoint/saved.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/io.h"
#include "devices/console.h"
#include "vmm/disk.h"

#define COPY_SIZE      (32 * KIB)
#define COPIED_RAM_MAX (128 * MIB)
#define OUTPUTS        2 /* stdout and stderr */

enum {
    LAYOUT_ONE_CPU, /* the header ends before `layout`, and zeros follow it */
    LAYOUT_SEVERAL_CPUS,
};

/* Users have stored files with these layouts. */
struct header {
    uint64_t memory;   /* the size of RAM */
    uint64_t attached; /* how much of it KVM knew of */
    uint64_t device_count;
    uint64_t resume_page;
    uint64_t uptime_ns;
    uint64_t output_sizes[OUTPUTS];
    uint64_t ram_size; /* how much of RAM is in the file. The rest is zeros. */
    uint64_t spill_sizes[BUS_DEVICES_MAX];

    uint64_t layout;    /* LAYOUT_* */
    uint64_t cpu_count; /* that the guest was told of */
    uint64_t started;   /* the set of those in the snapshot */
};

/* A place in the file. Each part starts on a page. */
struct cursor {
    int fd;
    uint64_t offset;
    struct error *error;
};

/* Moves past a part, and returns where it starts. */
static uint64_t advance(struct cursor *cursor, uint64_t size)
{
    uint64_t offset = cursor->offset;
    cursor->offset += ROUND_UP(size, RAM_PAGE);
    return offset;
}

static bool put(struct cursor *cursor, const void *bytes, uint64_t size)
{
    uint64_t offset = advance(cursor, size);
    return disk_write(cursor->fd, bytes, size, offset, cursor->error);
}

static bool get(struct cursor *cursor, void *bytes, uint64_t size)
{
    uint64_t offset = advance(cursor, size);
    if (!pread_exactly(cursor->fd, bytes, size, offset))
        return fail_errno(cursor->error, "cannot read the checkpoint");
    return true;
}

/* The device's file if its content belongs in a checkpoint, or else -1. */
static int spill_fd(const struct virtio *device)
{
    bool is_spill = strcmp(device->role, MACHINE_ROLE_SPILL) == 0;
    if (!is_spill && strcmp(device->role, MACHINE_ROLE_SCRATCH) != 0)
        return -1;
    return disk_writable_file(device)->fd;
}

static uint64_t ram_in_use(const struct machine *machine)
{
    /* The CPU, the devices or a checkpoint may each have reached furthest. */
    uint64_t size = MAX(machine->vm.attached, machine->written.end * RAM_PAGE);
    size = MAX(size, machine->origin_size);

    const uint8_t *ram = machine->bus.ram.host;
    while (size > RAM_PAGE && bytes_are_zeros(ram + size - RAM_PAGE, RAM_PAGE))
        size -= RAM_PAGE;
    return size;
}

static struct header describe(const struct machine *machine, const struct buffer *output)
{
    const struct bus *bus = &machine->bus;
    struct header header = {
        .memory = bus->ram.size,
        .attached = machine->vm.attached,
        .device_count = bus->device_count,
        .resume_page = machine->tree.resume_page,
        .uptime_ns = bus_uptime(bus),
        .ram_size = ram_in_use(machine),
        .layout = LAYOUT_SEVERAL_CPUS,
        .cpu_count = bus->cpu_count,
        .started = bus->started,
    };
    for (size_t i = 0; output && i < OUTPUTS; i++)
        header.output_sizes[i] = output[i].size;
    for (size_t i = 0; i < bus->device_count; i++)
        header.spill_sizes[i] = (uint64_t)file_status(spill_fd(bus->devices[i])).st_size;
    return header;
}

/* Zeros are left as holes, but for the last piece, which gives the copy its length. */
static bool copy(int from, uint64_t from_offset, int to, uint64_t to_offset, uint64_t size,
                 struct error *error)
{
    char bytes[COPY_SIZE];
    for (uint64_t at = 0; at < size; at += sizeof bytes) {
        uint64_t part = MIN(size - at, sizeof bytes);
        if (!pread_exactly(from, bytes, part, from_offset + at))
            return fail_errno(error, "cannot copy a checkpoint's spilled files");
        if (at + part < size && bytes_are_zeros(bytes, part))
            continue;
        if (!disk_write(to, bytes, part, to_offset + at, error))
            return false;
    }
    return true;
}

static bool put_parts(struct cursor *cursor, const struct machine *machine,
                      const struct snapshot *snapshot, const struct buffer *output)
{
    const struct bus *bus = &machine->bus;
    struct header header = describe(machine, output);
    if (!put(cursor, &header, sizeof header))
        return false;
    if (!put(cursor, &snapshot->first, snapshot_size(machine, snapshot->started)))
        return false;

    for (size_t i = 0; output && i < OUTPUTS; i++)
        if (!put(cursor, output[i].data, output[i].size))
            return false;

    if (!put(cursor, bus->ram.host, header.ram_size))
        return false;

    for (size_t i = 0; i < bus->device_count; i++) {
        uint64_t size = header.spill_sizes[i];
        if (!copy(spill_fd(bus->devices[i]), 0, cursor->fd, advance(cursor, size), size,
                  cursor->error))
            return false;
    }
    return true;
}

bool saved_write(struct machine *machine, int fd, const struct buffer output[2],
                 struct error *error)
{
    struct snapshot *snapshot = snapshot_take(machine, error);
    if (!snapshot)
        return false;

    struct cursor cursor = {.fd = fd, .offset = MONITOR_FILE_OFFSET, .error = error};
    bool written = put_parts(&cursor, machine, snapshot, output);
    free(snapshot);
    return written;
}

static bool sizes_are_valid(const struct header *header, const struct bus *bus, bool is_warm)
{
    if (header->memory < MONITOR_MEMORY_MIN || header->memory % RAM_PAGE != 0)
        return false;
    if (header->ram_size > header->memory || header->ram_size % RAM_PAGE != 0)
        return false;

    uint64_t output_max = is_warm ? CONSOLE_TRANSCRIPT_MAX : 0;
    for (size_t i = 0; i < OUTPUTS; i++)
        if (header->output_sizes[i] > output_max)
            return false;

    if (header->device_count != bus->device_count)
        return false;
    for (size_t i = 0; i < bus->device_count; i++) {
        uint64_t spill_max = spill_fd(bus->devices[i]) < 0 ? 0 : bus->devices[i]->size;
        if (header->spill_sizes[i] > spill_max)
            return false;
    }
    return true;
}

/* The scratch disk is the last device, and its size is a limit that may have changed since. */
static bool check_scratch(struct machine *machine, const struct header *header, struct error *error)
{
    struct bus *bus = &machine->bus;
    const struct virtio *device = machine->scratch.device;
    if (!device)
        return true;

    /* Version 0.1 had no such disk. Its guest goes on without one. */
    if (header->device_count == bus->device_count - 1) {
        bus->device_count--;
        machine->scratch.device = NULL;
        return true;
    }

    uint64_t size = header->spill_sizes[bus->device_count - 1];
    if (size > device->size)
        return fail(error, "the checkpoint needs a scratch limit of %llu MiB",
                    (size - 1) / MIB + 1);
    if (size > 0 && spill_fd(device) < 0)
        return fail(error,
                    "the checkpoint needs a scratch file, and none can be made (see TMPDIR)");
    return true;
}

/* The guest keeps the number of vCPUs that it booted with. */
static bool check_cpus(struct bus *bus, struct header *header, struct error *error)
{
    if (header->layout > LAYOUT_SEVERAL_CPUS)
        return fail(error, "the checkpoint was written by a later version of cordon");
    if (header->layout == LAYOUT_ONE_CPU) {
        header->cpu_count = 1;
        header->started = FIRST_CPU;
    }

    if (header->cpu_count > bus->cpu_count)
        return fail(error, "the checkpoint needs a cpus limit of %lu", header->cpu_count);
    bus->cpu_count = header->cpu_count;

    /* It holds the first, and none beyond the count. */
    if (!(header->started & FIRST_CPU) ||
        64 - (uint64_t)__builtin_clzll(header->started) > bus->cpu_count)
        return fail(error, "the checkpoint is malformed: its vCPUs are not those of its guest");
    return true;
}

/* Also gives the machine what the header says of it. The guest keeps the RAM that it booted with.
 */
static bool check_header(struct machine *machine, const struct header *header, bool is_warm,
                         struct error *error)
{
    struct bus *bus = &machine->bus;
    if (header->memory > bus->ram.size)
        return fail(error, "the checkpoint needs a memory limit of %llu MiB", header->memory / MIB);

    if (!check_scratch(machine, header, error))
        return false;

    bus->ram.size = header->memory;
    machine->tree.resume_page = header->resume_page;
    bus_set_uptime(bus, header->uptime_ns);

    if (!sizes_are_valid(header, bus, is_warm) || !machine_resume_page(machine))
        return fail(error, "the checkpoint is malformed, or its devices are not this task's");
    return true;
}

static bool get_output(struct cursor *cursor, const struct header *header, struct buffer *output)
{
    for (size_t i = 0; output && i < OUTPUTS; i++) {
        size_t size = header->output_sizes[i];
        if (!get(cursor, buffer_reserve(&output[i], size), size))
            return false;
        buffer_commit(&output[i], size);
    }
    return true;
}

/* Fills the start of RAM from the file. A failure leaves its cause in errno. */
static bool fill_ram(struct machine *machine, int fd, uint64_t offset, uint64_t size, bool is_warm)
{
    /* One view stays as the file is, for rollbacks. The other becomes the guest's. */
    machine->origin = vm_map_private(fd, offset, size);
    machine->origin_size = size;
    uint8_t *view = vm_map_private(fd, offset, size);
    if (machine->origin == MAP_FAILED || view == MAP_FAILED)
        return false;

    /*
     * Under shadow paging a page of a file costs an exit when it is first touched, while private
     * memory is mapped in runs. So a small warm start is quicker copied, and shared once it idles.
     */
    uint8_t *ram = machine->bus.ram.host;
    if (is_warm && size <= COPIED_RAM_MAX) {
        machine->shareable = view;
        return pread_exactly(fd, ram, size, offset);
    }
    return mremap(view, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, ram) == ram;
}

static bool get_ram(struct cursor *cursor, struct machine *machine, const struct header *header,
                    bool is_warm)
{
    /* To touch a mapped page past the end of the file would kill the monitor. */
    uint64_t offset = advance(cursor, header->ram_size);
    if (cursor->offset > (uint64_t)file_status(cursor->fd).st_size)
        return fail(cursor->error, "the checkpoint is cut short");

    if (!fill_ram(machine, cursor->fd, offset, header->ram_size, is_warm))
        return fail_errno(cursor->error, "cannot load the checkpoint's memory");

    uint64_t attached = MAX(header->attached, MACHINE_RAM_EAGER);
    return vm_attach_ram(&machine->vm, &machine->bus.ram, attached, cursor->error);
}

/* All that follows the header. `snapshot` is room for it. */
static bool get_parts(struct cursor *cursor, struct machine *machine, const struct header *header,
                      struct snapshot *snapshot, struct buffer *output)
{
    if (!get(cursor, &snapshot->first, snapshot_size(machine, snapshot->started)))
        return false;
    if (!get_output(cursor, header, output))
        return false;
    if (!get_ram(cursor, machine, header, output != NULL))
        return false;

    const struct bus *bus = &machine->bus;
    for (size_t i = 0; i < bus->device_count; i++) {
        uint64_t size = header->spill_sizes[i];
        if (!copy(cursor->fd, advance(cursor, size), spill_fd(bus->devices[i]), 0, size,
                  cursor->error))
            return false;
    }

    return snapshot_restore(machine, snapshot, cursor->error);
}

/* Tells the guest how this task differs from the one that was saved. */
static void tell_differences(struct machine *machine, const struct monitor_checkpoints *checkpoints)
{
    const struct bus *bus = &machine->bus;
    struct machine_resume *page = machine_resume_page(machine);

    /* The devices of one file grant are neighbours, and have its path. Later devices have none. */
    uint64_t changed_grants = checkpoints->other_content;
    for (size_t i = DEVICE_FIRST_GRANT; i < bus->device_count && bus->devices[i]->path; i++) {
        if (i > DEVICE_FIRST_GRANT && strcmp(bus->devices[i]->path, bus->devices[i - 1]->path) != 0)
            changed_grants >>= 1;
        page->devices[i].other_content |= changed_grants & 1;
    }

    size_t ca_size = strlen(machine->tree.ca) + 1;
    if (checkpoints->other_ca && ca_size <= sizeof page->ca)
        memcpy(page->ca, machine->tree.ca, ca_size);
}

bool saved_load(struct machine *machine, const struct monitor_checkpoints *checkpoints,
                struct buffer output[2], struct error *error)
{
    /* Where the rings are put does not matter: the snapshot has their real places. */
    machine_hand_over(machine, MACHINE_RAM_BASE);

    struct cursor cursor = {.fd = checkpoints->file, .offset = MONITOR_FILE_OFFSET, .error = error};
    struct header header;
    if (!get(&cursor, &header, sizeof header))
        return false;
    if (!check_cpus(&machine->bus, &header, error))
        return false;
    if (!check_header(machine, &header, output != NULL, error))
        return false;

    struct snapshot *snapshot = snapshot_new(machine, header.started);
    bool loaded = get_parts(&cursor, machine, &header, snapshot, output);
    free(snapshot);
    if (!loaded)
        return false;

    tell_differences(machine, checkpoints);
    return true;
}
