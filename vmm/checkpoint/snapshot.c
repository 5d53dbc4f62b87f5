#include "vmm/checkpoint/snapshot.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "guest/abi/machine.h"
#include "vmm/run.h"

_Static_assert(BUS_DEVICES_MAX <= MACHINE_DEVICES_MAX, "the resume page describes every device");

size_t snapshot_size(const struct machine *machine)
{
    return sizeof(struct snapshot) + machine->bus.device_count * sizeof(struct device_snapshot);
}

static void save_device(const struct virtio *device, struct device_snapshot *saved)
{
    saved->registers = device->registers;
    saved->generation = device->generation;
    for (size_t queue = 0; queue < VIRTIO_QUEUES_MAX; queue++)
        saved->finished[queue] = device->queues[queue].finished;
}

struct snapshot *snapshot_take(struct machine *machine, struct error *error)
{
    machine_quiesce(machine);

    struct snapshot *snapshot = xcalloc(1, snapshot_size(machine));
    if (!cpu_get_state(&machine->vm, &snapshot->cpu, error)) {
        free(snapshot);
        return NULL;
    }

    const struct bus *bus = &machine->bus;
    snapshot->waiting = bus->timer.waiting;
    snapshot->unmasked = bus->timer.unmasked;
    for (size_t i = 0; i < bus->device_count; i++)
        save_device(bus->devices[i], &snapshot->devices[i]);
    return snapshot;
}

/* A saved layout goes through virtq_start, and so through the checks that a driver's does. */
static void restore_device(struct virtio *device, const struct device_snapshot *saved)
{
    device->registers = saved->registers;
    device->generation = saved->generation;
    for (unsigned queue = 0; queue < device->kind->queue_count; queue++)
        virtio_restart_queue(device, queue, saved->finished[queue]);
}

bool snapshot_restore(struct machine *machine, const struct snapshot *snapshot, struct error *error)
{
    struct bus *bus = &machine->bus;
    for (size_t i = 0; i < bus->device_count; i++)
        restore_device(bus->devices[i], &snapshot->devices[i]);

    /* The alarm is not kept: the news wakes the guest, which then sets it again. */
    bus->timer = (struct timer){
        .deadline = TIMER_NEVER,
        .waiting = snapshot->waiting,
        .unmasked = snapshot->unmasked,
    };
    machine->news = RESUME_RESTORED | RESUME_WORLD_CHANGED;

    return cpu_set_state(&machine->vm, &snapshot->cpu, error);
}

static void serve_requests_in_flight(struct bus *bus)
{
    for (size_t i = 0; i < bus->device_count; i++)
        for (unsigned queue = 0; queue < bus->devices[i]->kind->queue_count; queue++)
            virtio_serve(bus->devices[i], queue);
}

void snapshot_announce(struct machine *machine)
{
    if (!machine->news)
        return;

    struct bus *bus = &machine->bus;
    serve_requests_in_flight(bus);

    /* The disks and the terminal may not have the sizes that the guest last saw. */
    struct machine_resume *page = machine_resume_page(machine);
    for (size_t i = 0; i < bus->device_count; i++) {
        page->devices[i].sectors = bus->devices[i]->size / BLK_SECTOR;
        virtio_announce_config(bus->devices[i]);
    }
    page->counter_khz = machine->vm.counter_khz;
    page->uptime_ns = bus_uptime(bus);
    page->wall_ns = clock_ns(CLOCK_REALTIME);

    /* Without this, every guest restored from one state would draw the same random numbers. */
    random_fill(page->seed, sizeof page->seed);

    page->news |= machine->news;
    machine->news = 0;
    bus->timer.pending = true;
}
