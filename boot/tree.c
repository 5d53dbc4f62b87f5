#include "boot/tree.h"

#include <inttypes.h>
#include <libfdt.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "guest/abi/machine.h"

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

static void put_number(struct writer *writer, const char *name, uint64_t number)
{
    keep(writer, fdt_property_u64(writer->fdt, name, number));
}

static void begin_at(struct writer *writer, const char *kind, uint64_t address, uint64_t size)
{
    char name[32];
    snprintf(name, sizeof name, "%s@%" PRIx64, kind, address);
    keep(writer, fdt_begin_node(writer->fdt, name));
    fdt64_t reg[] = {cpu_to_fdt64(address), cpu_to_fdt64(size)};
    put(writer, "reg", reg, sizeof reg);
}

static void put_chosen(struct writer *writer, const struct tree *tree, uint64_t free_address)
{
    uint8_t seed[32];
    random_fill(seed, sizeof seed);
    keep(writer, fdt_begin_node(writer->fdt, "chosen"));
    put(writer, "rng-seed", seed, sizeof seed);
    put_number(writer, "cordon,free", free_address);
    if (tree->resume_page)
        put_number(writer, "cordon,resume", tree->resume_page);
    put_text(writer, "cordon,program", tree->program);
    put(writer, "cordon,args", tree->args.iov_base, tree->args.iov_len);
    put(writer, "cordon,env", tree->env.iov_base, tree->env.iov_len);
    put_text(writer, "cordon,workdir", tree->workdir);
    put_flag(writer, "cordon,spawn", tree->spawn);
    put_flag(writer, "cordon,trace", tree->trace);
    put_text(writer, "cordon,ca", tree->ca);
    keep(writer, fdt_end_node(writer->fdt));
}

static void put_device(struct writer *writer, const struct virtio *device)
{
    fdt64_t queues[4 * VIRTIO_QUEUES_MAX];
    memcpy(queues, device->registers.layouts, sizeof queues);
    for (size_t i = 0; i < ARRAY_COUNT(queues); i++)
        queues[i] = cpu_to_fdt64(queues[i]);

    put_text(writer, "compatible", "virtio,mmio");
    put_text(writer, "cordon,role", device->role);
    put(writer, "cordon,queues", queues, device->kind->queue_count * sizeof(struct virtq_layout));
    put_text(writer, "cordon,path", device->path);
    if (device->kind->id == VIRTIO_ID_BLOCK) {
        put_number(writer, "cordon,sectors", virtio_shown_size(device) / BLK_SECTOR);
        put_flag(writer, "cordon,read-only", device->features & 1ULL << VIRTIO_BLK_F_RO);
    } else if (strcmp(device->role, MACHINE_ROLE_EXPORT) == 0) {
        put_number(writer, "cordon,quota", device->size);
    } else if (device->kind->id == VIRTIO_ID_CONSOLE) {
        int fd = device->fds[VIRTIO_TRANSMIT];
        put_flag(writer, "cordon,terminal",
                 fd >= 0 && !ioctl(fd, TIOCGWINSZ, &(struct winsize){0}));
    }
}

static void put_root(struct writer *writer, const struct tree *tree, const struct bus *bus,
                     uint64_t free_address)
{
    keep(writer, fdt_begin_node(writer->fdt, ""));
    keep(writer, fdt_property_u32(writer->fdt, "#address-cells", 2));
    keep(writer, fdt_property_u32(writer->fdt, "#size-cells", 2));

    begin_at(writer, "memory", MACHINE_RAM_BASE, bus->ram.size);
    put_text(writer, "device_type", "memory");
    keep(writer, fdt_end_node(writer->fdt));

    put_chosen(writer, tree, free_address);

    begin_at(writer, "timer", MACHINE_TIMER_BASE, TIMER_SIZE);
    put_text(writer, "compatible", "cordon,timer");
    put_number(writer, "cordon,counter-khz", tree->counter_khz);
    put_number(writer, "cordon,wall-ns", clock_ns(CLOCK_REALTIME));
    keep(writer, fdt_end_node(writer->fdt));

    begin_at(writer, "power", MACHINE_POWER_BASE, sizeof(uint32_t));
    put_text(writer, "compatible", "cordon,power");
    keep(writer, fdt_end_node(writer->fdt));

    for (size_t i = 0; i < bus->device_count; i++) {
        const struct virtio *device = bus->devices[i];
        begin_at(writer, "virtio", MACHINE_VIRTIO_BASE + i * MACHINE_VIRTIO_STRIDE,
                 MACHINE_VIRTIO_STRIDE);
        put_device(writer, device);
        put_flag(writer, "cordon,terminal-input",
                 tree->terminal_input && strcmp(device->role, MACHINE_ROLE_STDIO) == 0);
        keep(writer, fdt_end_node(writer->fdt));
    }
    keep(writer, fdt_end_node(writer->fdt));
}

uint64_t tree_build(const struct tree *tree, const struct bus *bus, uint64_t address,
                    struct error *error)
{
    /* libfdt clears all the room that it is given, so ask for little more than is needed. */
    size_t needed = 1024 + strlen(tree->program) + strlen(tree->workdir) + strlen(tree->ca) +
                    tree->args.iov_len + tree->env.iov_len;
    for (size_t i = 0; i < bus->device_count; i++)
        needed += 320 + strlen(bus->devices[i]->path ?: "");
    uint64_t free_address = ROUND_UP(address + needed, RAM_PAGE);
    void *out = ram_range(&bus->ram, address, free_address - address, true);
    if (!out || free_address > MACHINE_RAM_BASE + MACHINE_RAM_EAGER)
        return fail(error, "the guest kernel and the task's arguments do not fit in its memory");

    struct writer writer = {out, fdt_create(out, (int)needed)};
    keep(&writer, fdt_finish_reservemap(out));
    put_root(&writer, tree, bus, free_address);
    keep(&writer, fdt_finish(out));
    if (writer.status != 0)
        return fail(error, "cannot build the device tree: %s", fdt_strerror(writer.status));
    return free_address;
}
