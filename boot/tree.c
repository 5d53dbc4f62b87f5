#include "boot/tree.h"

#include <inttypes.h>
#include <libfdt.h>
#include <stdio.h>

#include "guest/abi/machine.h"

#define PAGE 4096ULL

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

static void end(struct writer *writer)
{
    keep(writer, fdt_end_node(writer->fdt));
}

static void put_chosen(struct writer *writer, const struct tree *tree, uint64_t free_address)
{
    const struct tree_task *task = tree->task;
    keep(writer, fdt_begin_node(writer->fdt, "chosen"));
    put(writer, "rng-seed", tree->seed, sizeof tree->seed);
    put_number(writer, "cordon,free", free_address);
    if (tree->resume_page)
        put_number(writer, "cordon,resume", tree->resume_page);
    put_text(writer, "cordon,program", task->program);
    put(writer, "cordon,args", task->args.data, task->args.size);
    put(writer, "cordon,env", task->env.data, task->env.size);
    put_text(writer, "cordon,workdir", task->workdir);
    put_flag(writer, "cordon,spawn", task->spawn);
    put_flag(writer, "cordon,trace", task->trace);
    put_text(writer, "cordon,ca", task->ca);
    end(writer);
}

static void put_device(struct writer *writer, const struct tree_device *device, size_t index)
{
    fdt64_t queues[sizeof device->queues / sizeof(uint64_t)];
    for (size_t i = 0; i < 4 * device->queue_count; i++)
        queues[i] = cpu_to_fdt64(device->queues[i / 4][i % 4]);

    begin_at(writer, "virtio", MACHINE_VIRTIO_BASE + index * MACHINE_VIRTIO_STRIDE,
             MACHINE_VIRTIO_STRIDE);
    put_text(writer, "compatible", "virtio,mmio");
    put_text(writer, "cordon,role", device->role);
    put(writer, "cordon,queues", queues, device->queue_count * sizeof device->queues[0]);
    put_text(writer, "cordon,path", device->path);
    if (device->size_name)
        put_number(writer, device->size_name, device->size);
    put_flag(writer, "cordon,read-only", device->read_only);
    put_flag(writer, "cordon,terminal", device->terminal);
    put_flag(writer, "cordon,terminal-input", device->terminal_input);
    end(writer);
}

static void put_root(struct writer *writer, const struct tree *tree, uint64_t free_address)
{
    keep(writer, fdt_begin_node(writer->fdt, ""));
    keep(writer, fdt_property_u32(writer->fdt, "#address-cells", 2));
    keep(writer, fdt_property_u32(writer->fdt, "#size-cells", 2));

    begin_at(writer, "memory", MACHINE_RAM_BASE, tree->ram_size);
    put_text(writer, "device_type", "memory");
    end(writer);

    put_chosen(writer, tree, free_address);

    begin_at(writer, "timer", MACHINE_TIMER_BASE, TIMER_WAIT + sizeof(uint64_t));
    put_text(writer, "compatible", "cordon,timer");
    put_number(writer, "cordon,counter-khz", tree->counter_khz);
    put_number(writer, "cordon,wall-ns", tree->wall_ns);
    end(writer);

    begin_at(writer, "power", MACHINE_POWER_BASE, sizeof(uint32_t));
    put_text(writer, "compatible", "cordon,power");
    end(writer);

    for (size_t i = 0; i < tree->device_count; i++)
        put_device(writer, &tree->devices[i], i);
    end(writer);
}

bool tree_build(const struct tree *tree, void *out, size_t room, uint64_t *free_address,
                struct error *error)
{
    /* libfdt clears all the room that it is given, so ask for little more than is needed. */
    const struct tree_task *task = tree->task;
    size_t needed = 1024 + strlen(task->program) + strlen(task->workdir) + strlen(task->ca) +
                    task->args.size + task->env.size;
    for (size_t i = 0; i < tree->device_count; i++)
        needed += 320 + (tree->devices[i].path ? strlen(tree->devices[i].path) : 0);
    *free_address = (tree->address + needed + PAGE - 1) & ~(PAGE - 1);
    if (*free_address - tree->address > room)
        return fail(error, "the guest kernel and the task's arguments do not fit in its memory");

    struct writer writer = {out, fdt_create(out, (int)needed)};
    keep(&writer, fdt_finish_reservemap(out));
    put_root(&writer, tree, *free_address);
    keep(&writer, fdt_finish(out));
    return writer.status == 0 ||
           fail(error, "cannot build the device tree: %s", fdt_strerror(writer.status));
}
