/*
 * The device tree is all that a guest is told at its start, so this file is the complete list of
 * it. Of the host it holds only the time, the counter's rate, and whether a stream is a terminal.
 */
#include "boot/tree.h"

#include <inttypes.h>
#include <libfdt.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "base/alloc.h"
#include "guest/abi/boot.h"
#include "guest/abi/machine.h"

#define SEED_SIZE 32

/* The number by which the tree refers to the timer's node. */
#define TIMER_HANDLE 1

/* More than the tree takes apart from its strings: for the fixed nodes, and for each device. */
#define FIXED_ROOM  1280
#define DEVICE_ROOM 320

/* Keeps libfdt's first error, so that the tree below reads as a plain description. */
struct writer {
    void *fdt;
    int status;
};

static void keep(struct writer *writer, int status)
{
    if (writer->status == 0)
        writer->status = status;
}

static void put(struct writer *writer, const char *name, const void *value, size_t size)
{
    keep(writer, fdt_property(writer->fdt, name, value, (int)size));
}

static void put_text(struct writer *writer, const char *name, const char *text)
{
    if (text && *text)
        put(writer, name, text, strlen(text) + 1);
}

static void put_flag(struct writer *writer, const char *name, bool set)
{
    if (set)
        put(writer, name, "", 0);
}

static void put_cell(struct writer *writer, const char *name, uint32_t number)
{
    keep(writer, fdt_property_u32(writer->fdt, name, number));
}

static void put_number(struct writer *writer, const char *name, uint64_t number)
{
    keep(writer, fdt_property_u64(writer->fdt, name, number));
}

static void begin_node(struct writer *writer, const char *name)
{
    keep(writer, fdt_begin_node(writer->fdt, name));
}

/* Begins the node of something that lies at an address. */
static void begin_node_at(struct writer *writer, const char *kind, uint64_t address, uint64_t size)
{
    char name[32];
    snprintf(name, sizeof name, "%s@%" PRIx64, kind, address);
    begin_node(writer, name);

    fdt64_t reg[] = {cpu_to_fdt64(address), cpu_to_fdt64(size)};
    put(writer, "reg", reg, sizeof reg);
}

static void end_node(struct writer *writer)
{
    keep(writer, fdt_end_node(writer->fdt));
}

static void put_memory(struct writer *writer, uint64_t size)
{
    begin_node_at(writer, "memory", MACHINE_RAM_BASE, size);
    put_text(writer, "device_type", "memory");
    end_node(writer);
}

static void put_chosen(struct writer *writer, const struct tree *tree, uint64_t cpu_count,
                       uint64_t free_address)
{
    uint8_t seed[SEED_SIZE];
    random_fill(seed, sizeof seed);

    begin_node(writer, "chosen");
    put(writer, "rng-seed", seed, sizeof seed);
    put_number(writer, "cordon,free", free_address);
    if (cpu_count > 1)
        put_number(writer, "cordon,cpus", cpu_count);
    if (tree->resume_page)
        put_number(writer, "cordon,resume", tree->resume_page);

    put_text(writer, "cordon,program", tree->program);
    put(writer, "cordon,args", tree->args.iov_base, tree->args.iov_len);
    put(writer, "cordon,env", tree->env.iov_base, tree->env.iov_len);
    put_text(writer, "cordon,workdir", tree->workdir);
    put_text(writer, "cordon,user", tree->user);
    put_flag(writer, "cordon,spawn", tree->spawn);
    put_flag(writer, "cordon,trace", tree->trace);
    put_text(writer, "cordon,ca", tree->ca);
    end_node(writer);
}

static void put_timer(struct writer *writer, uint64_t counter_khz, uint64_t wall_time)
{
    begin_node_at(writer, "timer", MACHINE_TIMER_BASE, TIMER_SIZE);
    put_text(writer, "compatible", "cordon,timer");
    put_number(writer, "cordon,counter-khz", counter_khz);
    put_number(writer, "cordon,wall-ns", wall_time);

    /* The timer's registers mask the one interrupt, so it is what every device signals through. */
    put_cell(writer, "phandle", TIMER_HANDLE);
    put_flag(writer, "interrupt-controller", true);
    put_cell(writer, "#interrupt-cells", 1);
    put_cell(writer, "#address-cells", 0);
    end_node(writer);
}

static void put_power(struct writer *writer)
{
    begin_node_at(writer, "power", MACHINE_POWER_BASE, sizeof(uint32_t));
    put_text(writer, "compatible", "cordon,power");
    end_node(writer);
}

static void put_queues(struct writer *writer, const struct virtio *device)
{
    fdt64_t cells[4 * VIRTIO_QUEUES_MAX];
    size_t count = 0;
    for (size_t i = 0; i < device->kind->queue_count; i++) {
        const struct virtq_layout *layout = &device->registers.layouts[i];
        cells[count++] = cpu_to_fdt64(layout->size);
        cells[count++] = cpu_to_fdt64(layout->descriptors);
        cells[count++] = cpu_to_fdt64(layout->available);
        cells[count++] = cpu_to_fdt64(layout->used);
    }
    put(writer, "cordon,queues", cells, count * sizeof cells[0]);
}

/* isatty uses a request that the jail forbids. */
static bool is_terminal(int fd)
{
    struct winsize size;
    return fd >= 0 && ioctl(fd, TIOCGWINSZ, &size) == 0;
}

static void put_device(struct writer *writer, const struct tree *tree, const struct virtio *device,
                       uint64_t address)
{
    begin_node_at(writer, "virtio", address, MACHINE_VIRTIO_STRIDE);
    put_text(writer, "compatible", "virtio,mmio");
    put_cell(writer, "interrupts", BOOT_INTERRUPT_VECTOR);
    put_text(writer, "cordon,role", device->role);
    put_queues(writer, device);
    put_text(writer, "cordon,path", device->path);

    if (device->kind->id == VIRTIO_ID_BLOCK) {
        put_number(writer, "cordon,sectors", virtio_shown_size(device) / BLK_SECTOR);
        put_flag(writer, "cordon,read-only", device->features & VIRTIO_FEATURE(VIRTIO_BLK_F_RO));
    } else if (strcmp(device->role, MACHINE_ROLE_EXPORT) == 0) {
        put_number(writer, "cordon,quota", device->size);
    } else if (device->kind->id == VIRTIO_ID_CONSOLE) {
        put_flag(writer, "cordon,terminal", is_terminal(device->fds[VIRTIO_TRANSMIT]));
    }

    if (strcmp(device->role, MACHINE_ROLE_STDIO) == 0)
        put_flag(writer, "cordon,terminal-input", tree->terminal_input);
    end_node(writer);
}

static void put_root(struct writer *writer, const struct tree *tree, const struct bus *bus,
                     uint64_t free_address)
{
    begin_node(writer, "");
    put_cell(writer, "#address-cells", 2);
    put_cell(writer, "#size-cells", 2);
    put_cell(writer, "interrupt-parent", TIMER_HANDLE);

    put_memory(writer, bus->ram.size);
    put_chosen(writer, tree, bus->cpu_count, free_address);
    put_timer(writer, tree->counter_khz, bus_wall_time(bus));
    put_power(writer);
    for (size_t i = 0; i < bus->device_count; i++)
        put_device(writer, tree, bus->devices[i], MACHINE_VIRTIO_BASE + i * MACHINE_VIRTIO_STRIDE);

    end_node(writer);
}

/* libfdt clears all the room that it is given, so this is little more than the tree takes. */
static size_t room_needed(const struct tree *tree, const struct bus *bus)
{
    size_t room = FIXED_ROOM + tree->args.iov_len + tree->env.iov_len;
    room += strlen(tree->program) + strlen(tree->workdir) + strlen(tree->user) + strlen(tree->ca);

    for (size_t i = 0; i < bus->device_count; i++) {
        room += DEVICE_ROOM;
        if (bus->devices[i]->path)
            room += strlen(bus->devices[i]->path);
    }
    return room;
}

uint64_t tree_build(const struct tree *tree, const struct bus *bus, uint64_t address,
                    struct error *error)
{
    size_t room = room_needed(tree, bus);
    uint64_t free_address = ROUND_UP(address + room, RAM_PAGE);
    void *fdt = ram_range(&bus->ram, address, free_address - address, true);
    if (!fdt || free_address > MACHINE_RAM_BASE + MACHINE_RAM_EAGER)
        return fail(error, "the guest kernel and the task's arguments do not fit in its memory");

    struct writer writer = {.fdt = fdt};
    keep(&writer, fdt_create(fdt, (int)room));
    keep(&writer, fdt_finish_reservemap(fdt));
    put_root(&writer, tree, bus, free_address);
    keep(&writer, fdt_finish(fdt));

    if (writer.status != 0)
        return fail(error, "cannot build the device tree: %s", fdt_strerror(writer.status));
    return free_address;
}
