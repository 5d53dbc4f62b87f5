#include "vmm/checkpoint/snapshot.h"

#include <linux/virtio_config.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "guest/abi/machine.h"

_Static_assert(BUS_DEVICES_MAX <= MACHINE_DEVICES_MAX, "the resume page describes every device");

size_t snapshot_size(const struct machine *machine)
{
    return sizeof(struct snapshot) + machine->bus.device_count * sizeof(struct device_snapshot);
}

struct snapshot *snapshot_take(struct machine *machine, struct error *error)
{
    const struct bus *bus = &machine->bus;
    machine_quiesce(machine);
    struct snapshot *snapshot = xcalloc(1, snapshot_size(machine));
    snapshot->waiting = bus->timer.waiting;
    snapshot->unmasked = bus->timer.unmasked;
    for (size_t i = 0; i < bus->device_count; i++) {
        snapshot->devices[i].registers = bus->devices[i]->registers;
        for (size_t queue = 0; queue < VIRTIO_QUEUES_MAX; queue++)
            snapshot->devices[i].finished[queue] = bus->devices[i]->queues[queue].finished;
    }
    if (cpu_get_state(&machine->vm, &snapshot->cpu, error))
        return snapshot;
    free(snapshot);
    return NULL;
}

static void restore_device(struct virtio *device, const struct device_snapshot *saved)
{
    device->registers = saved->registers;
    for (size_t i = 0; i < device->kind->queue_count; i++) {
        virtq_stop(&device->queues[i]);
        if (saved->registers.ready[i] && saved->registers.status & VIRTIO_CONFIG_S_DRIVER_OK)
            virtq_start(&device->queues[i], &saved->registers.layouts[i], device->kind->queue_size,
                        saved->finished[i]);
    }
}

bool snapshot_restore(struct machine *machine, const struct snapshot *snapshot, struct error *error)
{
    struct bus *bus = &machine->bus;
    for (size_t i = 0; i < bus->device_count; i++)
        restore_device(bus->devices[i], &snapshot->devices[i]);
    bus->timer = (struct timer){
        .deadline = TIMER_NEVER, .waiting = snapshot->waiting, .unmasked = snapshot->unmasked};
    machine->news = RESUME_RESTORED | RESUME_WORLD_CHANGED;
    return cpu_set_state(&machine->vm, &snapshot->cpu, error);
}

void snapshot_announce(struct machine *machine)
{
    struct bus *bus = &machine->bus;
    if (!machine->news)
        return;
    for (size_t i = 0; i < bus->device_count; i++)
        for (unsigned queue = 0; queue < bus->devices[i]->kind->queue_count; queue++)
            virtio_serve(bus->devices[i], queue);
    bus->timer.pending = true;

    struct machine_resume *page = machine_resume_page(machine);
    for (size_t i = 0; i < bus->device_count; i++)
        page->devices[i].sectors = bus->devices[i]->size / BLK_SECTOR;
    page->news |= machine->news;
    machine->news = 0;
    page->counter_khz = machine->vm.counter_khz;
    page->uptime_ns = bus_uptime(bus);
    page->wall_ns = clock_ns(CLOCK_REALTIME);
    random_fill(page->seed, sizeof page->seed);
}
