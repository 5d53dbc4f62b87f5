#include "vmm/checkpoint/saved.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "base/io.h"
#include "devices/console.h"
#include "vmm/disk.h"

#define COPY_SIZE      (32 * KIB)
#define COPIED_RAM_MAX (128 * MIB)

struct header {
    uint64_t memory, attached, device_count;
    uint64_t resume_page, uptime_ns;
    uint64_t output_sizes[2];
    uint64_t ram_size; /* beyond it RAM is zeros */
    uint64_t spill_sizes[BUS_DEVICES_MAX];
};

/* A place in the file. Each part starts on a page. */
struct cursor {
    int fd;
    uint64_t offset;
    struct error *error;
};

static uint64_t advance(struct cursor *cursor, uint64_t size)
{
    uint64_t offset = cursor->offset;
    cursor->offset += ROUND_UP(size, RAM_PAGE);
    return offset;
}

static bool put(struct cursor *cursor, const void *bytes, uint64_t size)
{
    return disk_write(cursor->fd, bytes, size, advance(cursor, size), cursor->error);
}

static bool get(struct cursor *cursor, void *bytes, uint64_t size)
{
    return pread_exactly(cursor->fd, bytes, size, advance(cursor, size)) ||
           fail_errno(cursor->error, "cannot read the checkpoint");
}

static int spill_fd(const struct virtio *device)
{
    return strcmp(device->role, MACHINE_ROLE_SPILL) == 0 ? disk_writable_file(device)->fd : -1;
}

static bool copy_spills(const struct bus *bus, const struct header *header, struct cursor *cursor,
                        bool saving)
{
    char bytes[COPY_SIZE];
    for (size_t i = 0; i < bus->device_count; i++) {
        int fd = spill_fd(bus->devices[i]);
        for (uint64_t at = 0, size; at < header->spill_sizes[i]; at += size) {
            size = MIN(header->spill_sizes[i] - at, sizeof bytes);
            if (saving
                    ? !disk_read(fd, bytes, size, at, cursor->error) || !put(cursor, bytes, size)
                    : !get(cursor, bytes, size) || !disk_write(fd, bytes, size, at, cursor->error))
                return false;
        }
    }
    return true;
}

static uint64_t ram_in_use(const struct machine *machine)
{
    static const uint8_t zeros[RAM_PAGE];
    uint64_t size = MAX(machine->vm.attached, machine->written.end * RAM_PAGE);
    size = MAX(size, machine->origin_size);
    while (size > RAM_PAGE && !memcmp(machine->bus.ram.host + size - RAM_PAGE, zeros, RAM_PAGE))
        size -= RAM_PAGE;
    return size;
}

bool saved_write(struct machine *machine, int fd, const struct buffer output[2],
                 struct error *error)
{
    const struct bus *bus = &machine->bus;
    struct snapshot *snapshot = snapshot_take(machine, error);
    struct header header = {
        .memory = bus->ram.size,
        .attached = machine->vm.attached,
        .device_count = bus->device_count,
        .resume_page = machine->tree.resume_page,
        .uptime_ns = bus_uptime(&machine->bus),
        .output_sizes = {output ? output[0].size : 0, output ? output[1].size : 0},
        .ram_size = ram_in_use(machine),
    };
    for (size_t i = 0; i < bus->device_count; i++)
        header.spill_sizes[i] = (uint64_t)file_status(spill_fd(bus->devices[i])).st_size;

    struct cursor cursor = {fd, MONITOR_FILE_OFFSET, error};
    bool written = snapshot && put(&cursor, &header, sizeof header) &&
                   put(&cursor, snapshot, snapshot_size(machine));
    for (size_t i = 0; written && output && i < 2; i++)
        written = put(&cursor, output[i].data, output[i].size);
    free(snapshot);
    return written && put(&cursor, bus->ram.host, header.ram_size) &&
           copy_spills(bus, &header, &cursor, true);
}

static bool check(struct machine *machine, const struct header *header, bool has_output,
                  struct error *error)
{
    struct bus *bus = &machine->bus;
    if (header->memory > bus->ram.size)
        return fail(error, "the checkpoint needs a memory limit of %llu MiB", header->memory / MIB);
    bus->ram.size = header->memory;
    machine->tree.resume_page = header->resume_page;
    uint64_t output_max = has_output ? CONSOLE_TRANSCRIPT_MAX : 0;
    bool valid = header->memory >= MONITOR_MEMORY_MIN && header->memory % RAM_PAGE == 0 &&
                 header->ram_size <= header->memory && header->ram_size % RAM_PAGE == 0 &&
                 header->device_count == bus->device_count && machine_resume_page(machine) &&
                 header->output_sizes[0] <= output_max && header->output_sizes[1] <= output_max;
    for (size_t i = 0; i < bus->device_count; i++)
        valid &=
            header->spill_sizes[i] <= (spill_fd(bus->devices[i]) < 0 ? 0 : bus->devices[i]->size);
    return valid || fail(error, "the checkpoint is malformed, or its devices are not this task's");
}

/*
 * Under shadow paging a page of a file costs an exit when it is first touched, while private memory
 * is mapped in runs. So a small warm start is quicker copied, and shared only once it idles.
 */
static bool load_ram(struct machine *machine, const struct header *header, bool is_warm,
                     struct cursor *cursor)
{
    struct ram *ram = &machine->bus.ram;
    uint64_t size = header->ram_size, offset = advance(cursor, size);
    if (cursor->offset > (uint64_t)file_status(cursor->fd).st_size)
        return fail(cursor->error, "the checkpoint is cut short");
    uint8_t *view = vm_map_private(cursor->fd, offset, size);
    machine->origin = vm_map_private(cursor->fd, offset, size);
    machine->origin_size = size;
    machine->shareable = is_warm && size <= COPIED_RAM_MAX ? view : NULL;
    if (machine->origin == MAP_FAILED || view == MAP_FAILED ||
        !(machine->shareable
              ? pread_exactly(cursor->fd, ram->host, size, offset)
              : mremap(view, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, ram->host) == ram->host))
        return fail_errno(cursor->error, "cannot load the checkpoint's memory");
    return vm_attach_ram(&machine->vm, ram, MAX(header->attached, 1), cursor->error);
}

static void tell_differences(struct machine *machine, const struct monitor_checkpoints *checkpoints)
{
    const struct bus *bus = &machine->bus;
    struct machine_resume *page = machine_resume_page(machine);
    uint64_t grants = checkpoints->other_content;
    for (size_t i = DEVICE_FIRST_GRANT; i < bus->device_count && bus->devices[i]->path; i++) {
        if (i > DEVICE_FIRST_GRANT && strcmp(bus->devices[i]->path, bus->devices[i - 1]->path) != 0)
            grants >>= 1;
        page->devices[i].other_content |= grants & 1;
    }
    if (checkpoints->other_ca && strlen(machine->tree.ca) < sizeof page->ca)
        memcpy(page->ca, machine->tree.ca, strlen(machine->tree.ca) + 1);
}

bool saved_load(struct machine *machine, const struct monitor_checkpoints *checkpoints,
                struct buffer output[2], struct error *error)
{
    struct cursor cursor = {checkpoints->file, MONITOR_FILE_OFFSET, error};
    struct header header;
    machine_hand_over(machine, MACHINE_RAM_BASE);
    if (!get(&cursor, &header, sizeof header) || !check(machine, &header, output != NULL, error))
        return false;
    bus_set_uptime(&machine->bus, header.uptime_ns);

    struct snapshot *snapshot = xcalloc(1, snapshot_size(machine));
    bool loaded = get(&cursor, snapshot, snapshot_size(machine));
    for (size_t i = 0; loaded && output && i < 2; i++) {
        size_t size = header.output_sizes[i];
        loaded = get(&cursor, buffer_reserve(&output[i], size), size);
        buffer_commit(&output[i], size);
    }
    loaded = loaded && load_ram(machine, &header, output != NULL, &cursor) &&
             copy_spills(&machine->bus, &header, &cursor, false) &&
             snapshot_restore(machine, snapshot, error);
    free(snapshot);
    if (loaded)
        tell_differences(machine, checkpoints);
    return loaded;
}
